package clusterdns

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/internal/cli/kube"
)

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "kube-system", Name: name, Labels: map[string]string{"k8s-app": "kube-dns"}}
}

func service(name string, port int32) *corev1.Service {
	return &corev1.Service{ObjectMeta: meta(name), Spec: corev1.ServiceSpec{
		Selector: meta(name).Labels,
		Ports:    []corev1.ServicePort{{Port: port, TargetPort: intstr.FromString("dns")}},
	}}
}

func TestFindService(t *testing.T) {
	// other is a Service with pods of its own, and with at most one label.
	other := func(namespace, name string, label ...string) *corev1.Service {
		svc := service(name, 53)
		svc.Namespace, svc.Labels, svc.Spec.Selector = namespace, nil, map[string]string{"app": name}
		if label != nil {
			svc.Labels = map[string]string{label[0]: label[1]}
		}
		return svc
	}
	type services = []runtime.Object
	for _, tc := range []struct {
		name               string
		services           services
		namespace, service string
		want               string // the Service's name, or part of the error
	}{
		{name: "beside NodeLocal's", services: services{service("a-upstream", 53), service("kube-dns", 53)}, want: "found kube-dns"},
		{name: "RKE2", services: services{service("a-metrics", 9153), service("rke2-coredns", 53)}, want: "found rke2-coredns"},
		{name: "two before the same pods", services: services{service("coredns", 53), service("coredns-upstream", 53)}, want: "found coredns"},
		{name: "kubespray", services: services{other("kube-system", "a"), other("kube-system", "dns", "k8s-app", "coredns")}, want: "found dns"},
		{name: "Helm", services: services{other("kube-system", "a"), other("infra", "my-coredns", "k8s-app", "coredns")}, want: "found my-coredns"},
		{name: "OpenShift", services: services{other("a", "b", "k8s-app", "kube-dns"), other("openshift-dns", "dns-default")}, want: "found dns-default"},
		{name: "unmarked in kube-system", services: services{other("kube-system", "dns")}, want: "found dns"},
		{name: "unmarked elsewhere", services: services{other("home", "pihole")}, want: "none serves port 53 in namespace kube-system"},
		{name: "unmarked in the given namespace", services: services{service("kube-dns", 53), other("infra", "dns")}, namespace: "infra", want: "found dns"},
		{name: "not in the given namespace", services: services{service("kube-dns", 53)}, namespace: "infra", want: "none serves port 53 in namespace infra"},
		{name: "ambiguous", services: services{other("kube-system", "a"), other("kube-system", "b")}, want: "could be kube-system/a or kube-system/b"},
		{name: "named", services: services{service("kube-dns", 53), other("kube-system", "b")}, service: "b", want: "found b"},
		{name: "named but missing", services: services{service("kube-dns", 53)}, service: "b", want: `"b" not found`},
		{name: "named but not DNS", services: services{service("a-metrics", 9153)}, service: "a-metrics", want: "has no port 53"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var svc *corev1.Service
			snapshot, err := Load(t.Context(), kube.Cluster{Client: fake.NewSimpleClientset(tc.services...)}, Selection{tc.namespace, tc.service}, Scope{})
			if err == nil {
				if err = snapshot.Subject().Why(); err == nil {
					svc = snapshot.Subject().Value().Service
				}
			}
			if err == nil && "found "+svc.Name != tc.want || err != nil && !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v and error %v, want %q", svc, err, tc.want)
			}
		})
	}
}

func TestList(t *testing.T) {
	spec := corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "dns", ContainerPort: 5353}}}}}
	leaving := &corev1.Pod{ObjectMeta: meta("leaving")}
	leaving.DeletionTimestamp = new(metav1.Now())
	client := fake.NewSimpleClientset(leaving,
		&corev1.Pod{ObjectMeta: meta("starting"), Spec: spec},
		&corev1.Pod{ObjectMeta: meta("evicted"), Status: corev1.PodStatus{Phase: corev1.PodFailed}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "other"}},
	)
	list, err := ListReplicas(t.Context(), client, service("kube-dns", 53))
	if err != nil || !slices.EqualFunc(list, []string{"starting"}, func(r Replica, name string) bool { return r.Pod.Name == name }) {
		t.Fatalf("got %v and error %v, want only the starting pod", list, err)
	}
	if r := list[0]; r.Ready() || r.DNSPort != 5353 || r.metricsPort(nil) != 9153 {
		t.Errorf("got ready %t and ports %d and %d, want false, 5353 and 9153", r.Ready(), r.DNSPort, r.metricsPort(nil))
	}
}

func TestFindConfig(t *testing.T) {
	for _, tc := range []struct {
		name, pod string
		want      Config
		err       string
	}{
		{name: "renamed key, after a sidecar", want: Config{Container: 1, ConfigMap: "dns", Key: "main"}, pod: `
containers: [{name: sidecar}, {args: [-conf, /etc/coredns/Corefile], volumeMounts: [{name: v, mountPath: /etc/coredns/}]}]
volumes: [{name: v, configMap: {name: dns, items: [{key: main, path: Corefile}]}}]`},
		{name: "one file inside another mount", want: Config{Volume: 1, ConfigMap: "dns", Key: "k"}, pod: `
containers: [{command: [/coredns, --conf=etc/Corefile], volumeMounts: [{name: v, mountPath: /etc/Corefile, subPath: k}, {name: e, mountPath: /etc}]}]
volumes: [{name: e, configMap: {name: other}}, {name: v, configMap: {name: dns}}]`},
		{name: "projected", want: Config{ConfigMap: "dns", Key: "main"}, pod: `
containers: [{args: [-conf, /etc/Corefile], volumeMounts: [{name: v, mountPath: /etc}]}]
volumes: [{name: v, projected: {sources: [{configMap: {name: custom}}, {configMap: {name: dns, items: [{key: main, path: Corefile}]}}]}}]`},
		{name: "similar directory", err: "/etc/coredns/Corefile in container c is not mounted from a ConfigMap", pod: `
containers: [{name: c, args: [-conf, /etc/coredns/Corefile], volumeMounts: [{name: v, mountPath: /etc/core}]}]
volumes: [{name: v, configMap: {name: dns}}]`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var pod corev1.PodSpec
			if err := yaml.UnmarshalStrict([]byte(tc.pod), &pod); err != nil {
				t.Fatal(err)
			}
			got, err := FindConfig(&pod)
			if got != tc.want || (err == nil) != (tc.err == "") || err != nil && !strings.Contains(err.Error(), tc.err) {
				t.Errorf("got %+v and error %v, want %+v and %q", got, err, tc.want, tc.err)
			}
		})
	}
}
