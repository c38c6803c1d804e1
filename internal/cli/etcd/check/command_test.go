package check

import (
	"crypto/tls"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/podptr/podptr/internal/testing/certtest"
)

// The manual's example is the command's own output.
func TestTextIsAsInTheManual(t *testing.T) {
	w := newWorld(t)
	ca := certtest.CA(t)
	cert := w.issueFrom(ca, ca, "*.etcd.db.svc")
	w.servePeers(serveTLS(cert, tls.RequireAnyClientCert))
	w.flags("--initial-advertise-peer-urls=https://$(HOSTNAME).etcd.db.svc:2380")
	w.install()
	w.logUntil(refusalOf(addr1, "*.etcd.db.svc"), 0)
	w.logOf(0, newElection)
	w.logOf(1, newElection)
	out, message, code := w.run()
	if code != 1 || message != "" {
		t.Errorf("got exit code %d and %q, want 1 and no message", code, message)
	}
	if !strings.Contains(manual(t), out) {
		t.Errorf("docs/troubleshooting.md does not show this output:\n%s", out)
	}
}

func manual(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../../../../docs/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestJSON(t *testing.T) {
	w := newWorld(t)
	w.pods = w.pods[:1]
	w.giveLog(`tls: "10.244.0.10" does not match any of DNSNames ["x"]`)
	w.giveLog(electedLeader)
	out, _, _ := w.run("--output=json")
	var got, want map[string]any
	if err := json.Unmarshal([]byte(out), &got); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(`{
		"members": [{"name": "etcd-0", "state": "unknown", "address": "10.244.0.10", "ptrs": ["`+name0+`"], "san": "`+wildcard+`", "verdict": "accepted"}],
		"state": "unknown",
		"quorum": "unknown",
		"down": [],
		"announcedBy": "",
		"findings": [],
		"refusals": [{"address": "10.244.0.10", "count": 1, "source": "member", "name": "etcd-0"}]
	}`), &want); err != nil {
		t.Fatal(err)
	}
	if notes, _ := got["notes"].([]any); !slices.Contains(notes, "Peer certificate: Secret peer:tls.crt.") {
		t.Errorf("the notes do not name the certificate: %q", got["notes"])
	}
	delete(got, "notes")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestGivenCertificate(t *testing.T) {
	good, ca := certtest.New(t, wildcard), certtest.CA(t)
	for name, give := range map[string]func(*world) []string{
		"file":           func(w *world) []string { return []string{"--cert", w.file(good.Raw)} },
		"standard input": func(w *world) []string { w.stdin = string(good.CertPEM); return []string{"--cert=-"} },
		"key":            func(w *world) []string { w.secret.Data["new"] = good.CertPEM; return []string{"--secret=peer:new"} },
		"usual key":      func(w *world) []string { w.secret.Data["peer.crt"] = good.CertPEM; return []string{"--secret=peer"} },
		"only key": func(w *world) []string {
			w.secret.Data = map[string][]byte{"ca.pem": ca.CertPEM, "etcd.pem": good.CertPEM, "etcd-key.pem": good.KeyPEM}
			return []string{"--secret=peer"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.issue("wrong")
			w.args = append(give(w), "svc/etcd")
			if r, code := w.report(); code != 0 || r.Members[0].SAN != wildcard {
				t.Errorf("got exit code %d and %+v, want the given certificate accepted", code, r)
			}
		})
	}
}

func TestCouldNotCheck(t *testing.T) {
	for name, tt := range map[string]struct {
		args  string
		spoil func(*world)
		want  string
	}{
		"no etcd Service":        {args: "", want: "no Service in namespace db has port 2380"},
		"a log, but no name":     {args: "--log=-", want: "name it"},
		"a name and -A":          {args: "etcd -A", want: "not both"},
		"an empty name":          {args: "svc/", want: "the name is empty"},
		"no StatefulSet":         {args: "sts/etcd", want: `"etcd" not found`},
		"a zipped log":           {args: "etcd --log=-", spoil: func(w *world) { w.stdin = "PK\x03\x04\x14\x00" }, want: "--log -: it is not text, but application/zip"},
		"two arguments":          {args: "a b", want: "one Service, got 2"},
		"another kind":           {args: "pod/etcd", want: `"pod/etcd" is no Service`},
		"unknown flag":           {args: "etcd --certs=x", want: "unknown flag: --certs"},
		"empty flag":             {args: "etcd --cert=", want: "--cert is empty"},
		"both sources":           {args: "etcd --cert=x --secret=y", want: "not both"},
		"input twice":            {args: "etcd --cert=- --log=-", want: "cannot both read"},
		"format":                 {args: "etcd -o yaml", want: `format "yaml"`},
		"port":                   {args: "etcd --dns=localhost:99999", want: "not HOST:PORT"},
		"no file":                {args: "etcd --cert=missing.crt", want: "missing.crt: no such file"},
		"directory":              {args: "etcd --log=.", want: "is a directory"},
		"empty input":            {args: "etcd --cert=-", want: "--cert -: it is empty"},
		"no Service":             {args: "ectd", want: `no Service "ectd"; its headless Services are etcd`},
		"no Secret":              {args: "etcd --secret=x", want: `"x" not found`},
		"no key":                 {args: "etcd --secret=peer:x", want: `has ["tls.crt" "tls.key"]`},
		"the private key":        {args: "etcd --secret=peer:tls.key", want: "private key and no certificate"},
		"no usual key":           {args: "etcd --secret=peer", spoil: func(w *world) { delete(w.secret.Data, "tls.crt") }, want: "--secret peer:KEY"},
		"no pods":                {args: "etcd", spoil: func(w *world) { w.pods = nil }, want: "no running pod"},
		"pods forbidden":         {args: "etcd", spoil: func(w *world) { w.forbid = []string{"pods"} }, want: "cannot list the pods of namespace db: pods is forbidden"},
		"a silent --dns":         {args: "etcd --dns=127.0.0.1:1", spoil: (*world).running, want: "asking DNS server 127.0.0.1:1"},
		"only the control plane": {args: "-A", want: "found no etcd that depends on DNS"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.args = strings.Fields(tt.args)
			if tt.spoil != nil {
				tt.spoil(w)
			}
			if out, message, code := w.run("--output="); code != 2 || out != "" || !strings.Contains(message, tt.want) {
				t.Errorf("got exit code %d, %q and output %q; want 2, %q and none", code, message, out, tt.want)
			}
		})
	}
}

func TestHostPort(t *testing.T) {
	for server, want := range map[string]string{
		"10.96.0.10": "10.96.0.10:53", "10.96.0.10:5353": "10.96.0.10:5353", "dns.example.org": "dns.example.org:53",
		"fd00::a": "[fd00::a]:53", "[fd00::a]": "[fd00::a]:53", "[fd00::a]:54": "[fd00::a]:54", ":1053": "localhost:1053",
		"host:": "", "host:0": "", "udp://host:53": "",
	} {
		if got, err := hostPort(server); got != want || (err != nil) != (want == "") {
			t.Errorf("hostPort(%q) = %q, %v; want %q", server, got, err, want)
		}
	}
}

func TestOutputIsSafe(t *testing.T) {
	for _, format := range []string{"", "json"} {
		w := newWorld(t)
		cert := certtest.New(t, "evil\x1b[2J\nerror: forged\x7f")
		w.setPTR(addr1, `evil\027[2J.example`)
		w.stdin = time.Now().Format(time.RFC3339) + " health check for peer: x509: certificate is valid for \x1b]0;title \u202e\u009b\xff"
		w.args = []string{"etcd", "--log=-", "--cert", w.file(append(cert.KeyPEM, cert.CertPEM...))}
		out, _, _ := w.run("--output=" + format)
		if i := strings.IndexFunc(out, func(r rune) bool { return r != '\n' && (r > unicode.MaxASCII || !unicode.IsPrint(r)) }); i >= 0 {
			t.Errorf("a control character is at byte %d of %q", i, out)
		}
		if !strings.Contains(out, `x1b[2J`) || !strings.Contains(out, `u202e`) || strings.Contains(out, "\nerror: forged") {
			t.Errorf("want the SAN and the log's text, escaped, in:\n%s", out)
		}
		if strings.Contains(out, strings.Split(string(cert.KeyPEM), "\n")[2]) {
			t.Errorf("the private key is in:\n%s", out)
		}
	}
}
