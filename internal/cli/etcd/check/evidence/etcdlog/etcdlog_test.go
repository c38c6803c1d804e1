package etcdlog

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const (
	early32 = `2017-09-08 19:08:48.618970 I | etcdmain: rejected connection from "10.2.0.58:45086" (tls: "10.2.0.58" does not match any of DNSNames ["*.etcd.db.svc"])`
	text33  = `2019-07-15 08:54:29.127997 I | embed: rejected connection from "10.2.0.58:44336" (error "tls: \"10.2.0.58\" does not match any of DNSNames [\"*.etcd.db.svc\"]", ServerName "etcd-0.etcd.db.svc", IPAddresses [], DNSNames ["*.etcd.db.svc"])`
	json34  = `{"level":"warn","ts":"2020-09-22T15:29:35.644Z","caller":"embed/config_logging.go:270","msg":"rejected connection","remote-addr":"10.2.0.58:52394","server-name":"etcd-0","ip-addresses":[],"dns-names":["etcd"],"error":"tls: \"10.2.0.58\" does not match any of DNSNames [\"etcd\"] (lookup etcd on 169.254.25.10:53: server misbehaving)"}`
	json37  = `{"level":"warn","msg":"rejected connection on peer endpoint","remote-addr":"10.2.0.58:37976","ip-addresses":[],"dns-names":["*.etcd.db.svc.cluster.local"],"error":"tls: \"10.2.0.58\" does not match any of DNSNames [\"*.etcd.db.svc.cluster.local\"] (lookup 58.0.2.10.in-addr.arpa. on 10.96.0.10:53: no such host)"}`
	ipOnly  = `{"level":"warn","msg":"rejected connection on peer endpoint","remote-addr":"10.2.0.58:1","error":"x509: certificate is valid for 10.0.0.1, 10.0.0.2, not 10.2.0.58"}`
	badCert = `{"level":"warn","msg":"rejected connection on peer endpoint","remote-addr":"10.2.0.9:1","error":"remote error: tls: bad certificate"}`
)

func gzipped(tb testing.TB, text string) string {
	tb.Helper()
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	if err := errors.Join(err, w.Close()); err != nil {
		tb.Fatal(err)
	}
	return b.String()
}

func forms(tb testing.TB) map[string]string {
	tb.Helper()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(json37 + "\r\n")
	if err != nil {
		tb.Fatal(err)
	}
	return map[string]string{
		"3.2":                 early32,
		"3.3":                 text33,
		"3.4":                 json34,
		"3.7":                 json37,
		"only IP SANs":        ipOnly,
		"prefix":              "[pod/etcd-0/etcd] " + text33,
		"prefix and time":     "[pod/etcd-0/etcd] 2026-01-02T03:04:05.678901234Z " + json37,
		"container runtime":   "2026-01-02T03:04:05.678901234Z stderr F " + json37,
		"wrapped in JSON":     `{"log":` + strconv.Quote(json37) + `}`,
		"exported as CSV":     `2026-01-02,"` + strings.ReplaceAll(json37, `"`, `""`) + `"`,
		"indented by jq":      strings.ReplaceAll(json37, `,"`, ",\n  \""),
		"coloured":            "\x1b[32metcd-0\x1b[0m " + json37,
		"pasted from a chat":  strings.NewReplacer(" ", "\u00a0", `"`, "\u201d").Replace(early32),
		"CRLF":                "first\r\n" + json37 + "\r\n",
		"byte-order mark":     "\ufeff" + json37,
		"UTF-16":              utf16,
		"gzip":                gzipped(tb, json37),
		"IPv4 mapped to IPv6": strings.ReplaceAll(json37, `"10.2.0.58\"`, `"::ffff:10.2.0.58\"`),
	}
}

func read(t *testing.T, log string) Summary {
	t.Helper()
	s, err := Read(strings.NewReader(log))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// outline gives the refused addresses and the failures, with their counts.
func outline(s Summary) string {
	var lines []string
	for _, r := range s.Refusals {
		lines = append(lines, fmt.Sprintf("%s x%d", r.Addr, r.Count))
	}
	for _, f := range s.Failures {
		lines = append(lines, fmt.Sprintf("%s x%d", f.Text, f.Count))
	}
	return strings.Join(lines, "\n")
}

func TestForms(t *testing.T) {
	logs := forms(t)
	logs["after a line of 3 MiB"] = strings.Repeat("x", 3*maxLine+7) + "\n" + json37
	logs["across the end of the buffer"] = strings.Repeat("x", maxLine-len(json37)+90) + json37
	for name, log := range logs {
		t.Run(name, func(t *testing.T) {
			if got, want := outline(read(t, log)), "10.2.0.58 x1"; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestEachAddressOnce(t *testing.T) {
	got := read(t, strings.Join([]string{
		strings.ReplaceAll(json37, "10.2.0.58", "fd00:244::3"),
		early32,
		badCert,
		`{"msg":"rejected connection on peer endpoint","remote-addr":"10.2.0.7:1","error":"EOF"}`,
		`{"msg":"rejected connection on client endpoint","remote-addr":"10.2.0.7:1","error":"EOF"}`,
		`{"msg":"prober detected unhealthy status","error":"x509: certificate is valid for 10.0.0.1, not 10.2.0.6"}`,
		text33,
		badCert,
	}, "\n"))
	want := "fd00:244::3 x1\n10.2.0.58 x2\nprober detected unhealthy status: x509: certificate is valid for 10.0.0.1, not 10.2.0.6 x1\n" +
		"rejected connection: remote error: tls: bad certificate x2"
	if outline(got) != want || got.Failures[1].From.String() != "10.2.0.9" {
		t.Errorf("got %+v, want:\n%s", got, want)
	}
}

func TestEveryRefusalOnALongLine(t *testing.T) {
	const count = 10000 // three times the buffer
	cancelled := strings.Replace(json37, "no such host", "operation was canceled", 1)
	if got, want := outline(read(t, "["+cancelled+strings.Repeat(","+json37, count)+"]")), fmt.Sprint("10.2.0.58 x", count); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFailures(t *testing.T) {
	for line, want := range map[string]string{
		`W | rafthttp: health check for peer 1a could not connect: dial tcp: lookup a on 10.0.0.1:53: no such host (prober "ROUND_TRIPPER_SNAPSHOT")`: "health check for peer: dial tcp: lookup a on 10.0.0.1:53: no such host x1",
		`{"msg":"failed to get cluster response","error":"Get \"https://a/members\": read tcp 10.0.0.1:4321->10.0.0.2:2380: reset"}`:                  "failed to get cluster response: read tcp 10.0.0.1->10.0.0.2:2380: reset x1",
		`{"msg":"prober detected unhealthy status","error":"x509: unknown authority (possibly because of \"x509: ECDSA\")"}`:                          "prober detected unhealthy status: x509: unknown authority x1",
		`{"level":"fatal","msg":"discovery failed","error":"open /tls/a: no such file"}`:                                                              "discovery failed: open /tls/a: no such file x1",
		`2019-07-15 08:54:29.127997 C | etcdmain: no such file`:                                                                                       "etcdmain: no such file x1",
		`{"level":"panic","logger":"raft","msg":"tocommit(14) is out of range [lastIndex(0)].","stacktrace":"a\n\tb"}`:                                "tocommit(14) is out of range [lastIndex(0)]. x1",
		"panic: tocommit(14) is out of range\n\ngoroutine 1":                                                                                          "panic: tocommit(14) is out of range x1",
		`["rejected connection"] [remote-addr=[fd00::2]:4000] [error="remote error: tls: bad certificate"]`:                                           "rejected connection: remote error: tls: bad certificate x1",
		`embed: rejected connection from "10.2.0.9:1" (error "client certificate authentication failed", ServerName "a")`:                             "rejected connection: client certificate authentication failed x1",
		strings.Replace(badCert, "peer endpoint", "client endpoint", 1):                                                                               "",
	} {
		if got := outline(read(t, line)); got != want {
			t.Errorf("%s:\ngot  %q\nwant %q", line, got, want)
		}
	}
}

// However a collector lays the records out, they say the same.
func TestLayoutOfRecords(t *testing.T) {
	records := []string{
		badCert, json37,
		`{"level":"warn","msg":"prober detected unhealthy status","error":"tls: failed to verify certificate: x509: certificate signed by unknown authority"}`,
		`{"level":"fatal","msg":"discovery failed","error":"no peers"}`,
	}
	var sorted []map[string]json.RawMessage // which Marshal writes in the order of the keys
	if err := json.Unmarshal([]byte("["+strings.Join(records, ",")+"]"), &sorted); err != nil {
		t.Fatal(err)
	}
	array, _ := json.Marshal(sorted)
	indented, _ := json.MarshalIndent(sorted, "", "  ")
	want := read(t, strings.Join(records, "\n"))
	if len(want.Failures) != 3 || len(want.Refusals) != 1 {
		t.Fatalf("as written: %+v", want)
	}
	for name, log := range map[string]string{
		"sorted keys":  strings.ReplaceAll(string(array), "},{", "}\n{"),
		"one line":     string(array),
		"indented":     string(indented),
		"with CRLF":    strings.ReplaceAll(string(indented), "\n", "\r\n"),
		"a code block": "    " + strings.Join(records, "\n    "),
	} {
		if got := read(t, log); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestTimes(t *testing.T) {
	want := time.Date(2020, 9, 22, 15, 29, 35, 644e6, time.UTC)
	for _, written := range []string{"2020-09-22T23:29:35.644+0800", "2020-09-22T23:29:35.644+08:00", "2020-09-22 10:29:35.644000-0500"} {
		if got := read(t, strings.Replace(json34, "2020-09-22T15:29:35.644Z", written, 1)).Refusals[0].Last; !got.Equal(want) {
			t.Errorf("%s is read as %s", written, got)
		}
	}
}

func TestOnlyEtcdsOwnLinesShowThatItRuns(t *testing.T) {
	for line, want := range map[string]bool{
		`{"level":"info","caller":"mvcc/index.go:214","msg":"compact tree index"}`:      true,
		`2019-07-15 08:54:29.127997 I | etcdmain: etcd Version: 3.3.13`:                 true,
		`[INFO] ["peer became active"]`:                                                 true,
		`waiting for etcd-1.etcd to come up`:                                            false,
		`etcd Version: 3.5.21`:                                                          false,
		`Error: etcdserver: member not found`:                                           false,
		`{"level":"warn","caller":"v3/retry_interceptor.go:62","error":"etcdserver: "}`: false,
	} {
		if got := read(t, line).FromEtcd; got != want {
			t.Errorf("%s: got %t", line, got)
		}
	}
}

func TestDetails(t *testing.T) {
	got := read(t, strings.Join([]string{`{"msg":"starting an etcd server","etcd-version":"3.4.16"}`, json34, `{"msg":"peer became active"}`, badCert}, "\n"))
	refusedAt := time.Date(2020, 9, 22, 15, 29, 35, 644e6, time.UTC)
	want := Summary{
		HasText: true, FromEtcd: true, Version: "3.4.16", Recovery: true, Leadership: Starting,
		Refusals: []Refusal{{
			Occurrences: Occurrences{Count: 1, First: refusedAt, Last: refusedAt, Recovered: true},
			Addr:        netip.MustParseAddr("10.2.0.58"), DNSNames: []string{"etcd"}, LookupFailed: true,
		}},
		Failures: []Failure{{Occurrences: Occurrences{Count: 1}, Text: "rejected connection: remote error: tls: bad certificate", From: netip.MustParseAddr("10.2.0.9")}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWhatIsNotText(t *testing.T) {
	for name, content := range map[string]string{
		"zip":        "PK\x03\x04\x14\x00\x00\x00" + json37,
		"xz":         "\xfd7zXZ\x00\x00\x04" + json37,
		"gzip twice": gzipped(t, gzipped(t, json37)),
	} {
		if _, err := Read(strings.NewReader(content)); err == nil || !strings.Contains(err.Error(), "it is not text") {
			t.Errorf("%s: got %v, want a refusal", name, err)
		}
	}
}

func TestOnlyACancelledLookupIsNoRefusal(t *testing.T) {
	const line = `{"msg":"rejected connection on peer endpoint","error":"tls: \"10.2.0.58\" does not match any of DNSNames [\"*.etcd\"] (lookup %s)"}`
	for cause, want := range map[string]int{
		"58.0.2.10.in-addr.arpa. on 10.96.0.10:53: dial udp 10.96.0.10:53: operation was canceled": 0,
		"etcd-0.etcd on [fd00::a]:53: context canceled":                                            0,
		"58.0.2.10.in-addr.arpa. on 10.96.0.10:53: dial udp 10.96.0.10:53: i/o timeout":            1,
		"58.0.2.10.in-addr.arpa. on 10.96.0.10:53: no such host":                                   1,
	} {
		if got := read(t, fmt.Sprintf(line, cause)); len(got.Refusals) != want || len(got.Failures) != 0 {
			t.Errorf("%s: got %+v, want %d refusals and nothing else", cause, got, want)
		}
	}
}

func TestAddressesAreBounded(t *testing.T) {
	var log strings.Builder
	for i := range MaxAddresses + 1 {
		fmt.Fprintln(&log, strings.ReplaceAll(early32, "10.2.0.58", fmt.Sprintf("fd00::%x", i)))
	}
	if got := read(t, log.String()); len(got.Refusals) != MaxAddresses || !got.Overflow {
		t.Errorf("got %d addresses and overflow %t, want %d and true", len(got.Refusals), got.Overflow, MaxAddresses)
	}
}

func TestReadError(t *testing.T) {
	want := errors.New("broken pipe")
	for _, before := range []string{"", json37 + "\n"} {
		if _, err := Read(io.MultiReader(strings.NewReader(before), iotest.ErrReader(want))); !errors.Is(err, want) {
			t.Errorf("after %d bytes: got %v, want %v", len(before), err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, log := range forms(f) {
		f.Add([]byte(log))
	}
	f.Add([]byte(badCert + "\n" + early32 + "\n" + early32))
	f.Fuzz(func(t *testing.T, log []byte) {
		whole, err := Read(bytes.NewReader(log))
		if err != nil {
			return
		}
		seen := map[netip.Addr]bool{}
		for _, r := range whole.Refusals {
			if !r.Addr.IsValid() || r.Count < 1 || seen[r.Addr] {
				t.Errorf("invalid or repeated: %+v", r)
			}
			seen[r.Addr] = true
		}
		if piped, err := Read(iotest.OneByteReader(bytes.NewReader(log))); err != nil || !reflect.DeepEqual(piped, whole) {
			t.Errorf("a byte at a time gives %+v and %v, but at once %+v", piped, err, whole)
		}
	})
}
