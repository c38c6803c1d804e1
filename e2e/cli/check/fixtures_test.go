package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podptr/podptr/e2e/internal/lab"
	"github.com/podptr/podptr/e2e/internal/rig"
	"github.com/podptr/podptr/internal/cli/etcd/etcdjoin"
	"github.com/podptr/podptr/internal/cli/kube/scrape"
)

const (
	timeout = 2 * time.Minute
	refusal = "does not match any of DNSNames"

	kubernetesPlugin = "kubernetes cluster.local in-addr.arpa ip6.arpa {\nfallthrough in-addr.arpa ip6.arpa\n}"
	forwardPlugin    = "forward . /etc/resolv.conf"
)

// corefile returns one with the directives, that imports the other keys of its ConfigMap.
func corefile(directives ...string) string {
	return ".:53 {\nready\nprometheus :9153\n" + strings.Join(directives, "\n") + "\n" + forwardPlugin + "\n}\nimport *.server\n"
}

// withOptions returns a Corefile in which podptr has the options.
func withOptions(options ...string) string {
	return corefile("podptr {\n"+strings.Join(options, "\n")+"\n}", kubernetesPlugin)
}

func apply(t *testing.T, kind string, object metav1.Object) {
	t.Helper()
	fields, err := json.Marshal(object)
	rig.Check(t, err)
	rig.Check(t, cluster.Apply(t.Context(), fmt.Sprintf(`{"apiVersion":"v1","kind":%q,%s`, kind, fields[1:])))
}

// A nameserver is CoreDNS in a pod, behind a Service. With one each, tests can run side by side.
type nameserver struct {
	t          *testing.T
	name, addr string
	env        []corev1.EnvVar
}

func startDNS(t *testing.T, name string, files map[string]string, env ...corev1.EnvVar) *nameserver {
	t.Helper()
	service, err := cluster.Client.CoreV1().Services("kube-system").Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{"dns": name},
			Ports:    []corev1.ServicePort{{Name: "udp", Port: 53, Protocol: corev1.ProtocolUDP}, {Name: "tcp", Port: 53}},
		},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	n := &nameserver{t: t, name: name, addr: service.Spec.ClusterIP, env: env}
	t.Cleanup(n.stop)
	n.restart(files)
	return n
}

func (n *nameserver) stop() {
	rig.Check(n.t, cluster.DeletePods(context.Background(), "kube-system", "dns="+n.name))
}

// restart runs the server on other files, and waits until it answers. That shows that they start it.
func (n *nameserver) restart(files map[string]string) {
	t := n.t
	t.Helper()
	n.stop()
	config, err := cluster.Client.CoreV1().ConfigMaps("kube-system").Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: n.name + "-"}, Data: files}, metav1.CreateOptions{})
	rig.Check(t, err)
	apply(t, "Pod", &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: config.Name, Labels: map[string]string{"dns": n.name}},
		Spec: corev1.PodSpec{
			ServiceAccountName: "coredns", DNSPolicy: corev1.DNSDefault,
			Containers: []corev1.Container{{
				Name: "coredns", Image: dnsImage, Args: []string{"-conf", "/etc/coredns/Corefile"}, Env: n.env,
				VolumeMounts:   []corev1.VolumeMount{{Name: "config", MountPath: "/etc/coredns"}},
				ReadinessProbe: httpProbe("/ready", 8181),
			}},
			Volumes: []corev1.Volume{configMapVolume("config", config.Name)},
		},
	})
	_, err = cluster.AwaitPod(t.Context(), "kube-system", config.Name, lab.IsReady)
	rig.Check(t, err)
	rig.Check(t, lab.Await(t.Context(), "Service "+n.name, timeout, func(ctx context.Context) error {
		conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", n.addr+":53")
		if err != nil {
			return err
		}
		return conn.Close()
	}))
}

func only(corefile string) map[string]string { return map[string]string{"Corefile": corefile} }

func httpProbe(path string, port int32) *corev1.Probe {
	return &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}}}
}

func configMapVolume(name, configMap string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}},
	}}
}

// reportEarly has the kubelet report a pod's address before etcd starts. Otherwise a busy kubelet could be later
// than podptr waits, and check would rightly warn of that.
var reportEarly = rig.WithInitContainer("true")

// A pair is an etcd of two bare pods, which has a leader only if they connect. Its fields are
// sound to begin with, and take effect at each start.
type pair struct {
	t         *testing.T
	namespace string
	dns       *nameserver
	members   []string
	service   *corev1.Service
	tls       map[string][]byte
	pod       corev1.Pod // of which each member is a copy; $(POD) is its name
	// editMember, if set, changes each copy.
	editMember func(*corev1.Pod)
}

func newPair(t *testing.T, namespace string, dns *nameserver) *pair {
	t.Helper()
	image, err := cluster.EtcdImage(t.Context(), lab.Etcd37)
	rig.Check(t, err)
	rig.Check(t, cluster.CreateNamespace(t.Context(), namespace))
	layout := etcdjoin.Layout{Namespace: namespace, Labels: map[string]string{"app": "etcd"}, Image: image}
	layout.Domain = layout.ServiceDomain("cluster.local")
	p := &pair{t: t, namespace: namespace, dns: dns, members: []string{"etcd-0", "etcd-1"}, service: layout.Service()}
	p.issue("*." + layout.Domain)
	p.pod = corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: layout.Labels},
		Spec:       layout.PodSpec("$(POD)", p.members, "--data-dir=/tmp/data", "--listen-metrics-urls=http://0.0.0.0:2381"),
	}
	reportEarly(&p.pod.Spec)
	p.etcd().Env = []corev1.EnvVar{fieldVariable("POD", "metadata.name")}
	p.pod.Spec.Subdomain, p.pod.Spec.DNSPolicy = lab.EtcdService, corev1.DNSNone
	p.pod.Spec.DNSConfig = &corev1.PodDNSConfig{Nameservers: []string{dns.addr}, Searches: []string{namespace + ".svc.cluster.local", "cluster.local"},
		Options: []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("5")}}}
	t.Cleanup(func() {
		if t.Failed() {
			log, err := p.log(context.Background())
			refusals := lab.Refusals(log)
			t.Logf("etcd's first refusals (error: %v):\n%s", err, strings.Join(refusals[:min(len(refusals), 5)], "\n"))
		}
		rig.Check(t, cluster.DeletePods(context.Background(), namespace, ""))
	})
	return p
}

func fieldVariable(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

func (p *pair) etcd() *corev1.Container { return &p.pod.Spec.Containers[0] }

func (p *pair) issue(sans ...string) { p.issueAs("etcd", sans...) }

func (p *pair) issueAs(commonName string, sans ...string) {
	var err error
	p.tls, err = cluster.CA.SecretData(commonName, sans...)
	rig.Check(p.t, err)
}

// setFlags replaces etcd's flags of the same names.
func (p *pair) setFlags(flags ...string) {
	for _, flag := range flags {
		name, _, _ := strings.Cut(flag, "=")
		p.etcd().Args = append(slices.DeleteFunc(p.etcd().Args, func(arg string) bool { return strings.HasPrefix(arg, name+"=") }), flag)
	}
}

// replaceInFlags rewrites all of etcd's flags.
func (p *pair) replaceInFlags(old, replacement string) {
	for i, arg := range p.etcd().Args {
		p.etcd().Args[i] = strings.ReplaceAll(arg, old, replacement)
	}
}

// useShortWildcard is what the examples of coreos/etcd-operator had.
func (p *pair) useShortWildcard() {
	p.issue("*.etcd." + p.namespace + ".svc")
	p.replaceInFlags(".svc.cluster.local", ".svc")
}

// mount gives etcd files in /files, in place of any earlier ones.
func (p *pair) mount(files map[string]string) {
	// Under a new name, since the kubelet may have the old ConfigMap in its cache.
	created, err := cluster.Client.CoreV1().ConfigMaps(p.namespace).Create(p.t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "files-"}, Data: files}, metav1.CreateOptions{})
	rig.Check(p.t, err)
	p.pod.Spec.Volumes = append(slices.DeleteFunc(p.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "files" }), configMapVolume("files", created.Name))
	if mount := (corev1.VolumeMount{Name: "files", MountPath: "/files"}); !slices.ContainsFunc(p.etcd().VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == mount.Name }) {
		p.etcd().VolumeMounts = append(p.etcd().VolumeMounts, mount)
	}
}

// keepData has the members' data outlive their pods.
func (p *pair) keepData() {
	p.pod.Spec.Volumes = append(p.pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: p.t.TempDir()}}})
	p.etcd().VolumeMounts = append(p.etcd().VolumeMounts, corev1.VolumeMount{Name: "data", MountPath: "/data"})
	p.setFlags("--data-dir=/data/$(POD)")
}

// addThirdMember lets the others keep their leader while one is away.
func (p *pair) addThirdMember() {
	p.members = append(p.members, "etcd-2")
	p.replaceInFlags("--initial-cluster=", "--initial-cluster=etcd-2=https://etcd-2.etcd."+p.namespace+".svc.cluster.local:2380,")
}

// prepare removes the members, and applies the Secret and the Service.
func (p *pair) prepare() {
	p.t.Helper()
	rig.Check(p.t, cluster.DeletePods(p.t.Context(), p.namespace, ""))
	// Under a new name, since the kubelet may have the old Secret in its cache.
	secret, err := cluster.Client.CoreV1().Secrets(p.namespace).Create(p.t.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "peer-"}, Data: p.tls}, metav1.CreateOptions{})
	rig.Check(p.t, err)
	p.pod.Spec.Volumes[0].Secret.SecretName = secret.Name
	apply(p.t, "Service", p.service)
}

// start runs the members anew, with no data unless keepData was called.
func (p *pair) start() {
	p.t.Helper()
	p.startOnly(p.members...)
}

func (p *pair) log(ctx context.Context) (string, error) {
	return cluster.Kubectl(ctx, "logs", "--namespace="+p.namespace, "--selector=app=etcd", "--container=etcd", "--tail=-1")
}

// hasLeader returns nil if all members say that they have one.
func (p *pair) hasLeader(ctx context.Context) error {
	for _, name := range p.members {
		if err := p.memberHasLeader(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (p *pair) memberHasLeader(ctx context.Context, name string) error {
	pod, err := cluster.AwaitPod(ctx, p.namespace, name, lab.HasAddress)
	if err != nil {
		return err
	}
	page, err := scrape.Fetch(ctx, func(ctx context.Context) (net.Conn, error) {
		return (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", pod.Status.PodIP+":2381")
	})
	if err != nil {
		return err
	}
	if value, _ := page.Value("etcd_server_has_leader"); value != 1 {
		return errors.New(name + " has no leader")
	}
	return nil
}

// awaitStarted waits until the kubelet has reported the start of each pod's etcd. Before that, check rightly cannot tell.
func awaitStarted(t *testing.T, namespace string) {
	t.Helper()
	pods, err := cluster.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
	rig.Check(t, err)
	for _, pod := range pods.Items {
		_, err := cluster.AwaitPod(t.Context(), namespace, pod.Name, func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodPending })
		rig.Check(t, err)
	}
}

func (p *pair) awaitLog(text string) error {
	return lab.Await(p.t.Context(), "the symptom", timeout, func(ctx context.Context) error {
		log, err := p.log(ctx)
		if err == nil && !strings.Contains(log, text) {
			err = fmt.Errorf("etcd has not logged %q, but:\n%s", text, log[max(0, len(log)-2000):])
		}
		return err
	})
}

// mustFail waits until etcd logs symptom, sees that it has no leader, and has check give want.
func (p *pair) mustFail(symptom, want string, args ...string) report {
	p.t.Helper()
	rig.Check(p.t, p.awaitLog(symptom))
	r := check(p.t, p.namespace, want, args...)
	ctx, cancel := context.WithTimeout(p.t.Context(), 10*time.Second) // a member that is starting may never answer
	defer cancel()
	if p.memberHasLeader(ctx, p.members[0]) == nil {
		p.t.Fatal("etcd works, and should be broken")
	}
	return r
}

// mustWork waits for a leader, and has check give no more than the warnings in want.
func (p *pair) mustWork(want string, args ...string) report {
	p.t.Helper()
	p.awaitLeader()
	return check(p.t, p.namespace, want, args...)
}
