package announce

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	calico    = "cni.projectcalico.org/podIPs"
	ovn       = "k8s.ovn.org/pod-networks"
	kubeOVN   = "ovn.kubernetes.io/ip_address"
	allocated = "ovn.kubernetes.io/allocated"
	aws       = "vpc.amazonaws.com/pod-ips"
	multus    = "k8s.v1.cni.cncf.io/network-status"
)

type annotations = map[string]string

func TestRead(t *testing.T) {
	const multusStatus = `[{
    "name": "storage/fast",
    "interface": "net1",
    "ips": ["192.168.9.9"],
    "dns": {}
},{
    "name": "bridge",
    "interface": "eth0",
    "ips": ["10.1.2.3", "fe80::1", "fd00::3"],
    "mac": "0a:58:0a:01:02:03",
    "default": true,
    "dns": {}
}]`
	const ovnNetworks = `{"db/blue":{"ip_addresses":["192.168.9.9/24"],"role":"secondary"},
"default":{"ip_addresses":["10.1.2.3/24","fd00::3/64"],"mac_address":"0a:58:0a:01:02:03","gateway_ips":["10.1.2.1"],"role":"primary"}}`
	padded := func(size int) string { return ovnNetworks + strings.Repeat(" ", size-len(ovnNetworks)) }

	for name, tc := range map[string]struct {
		annotations annotations
		want        string
	}{
		"Calico":             {annotations{calico: "10.1.2.3/32"}, "Calico [10.1.2.3]"},
		"Calico, dual-stack": {annotations{calico: "10.1.2.3/32,fd00::3/128"}, "Calico [10.1.2.3 fd00::3]"},
		"OVN-Kubernetes":     {annotations{ovn: ovnNetworks}, "OVN-Kubernetes [10.1.2.3 fd00::3]"},
		"kube-ovn":           {annotations{kubeOVN: "10.1.2.3,fd00::3", allocated: "true"}, "kube-ovn [10.1.2.3 fd00::3]"},
		"AWS":                {annotations{aws: "10.1.2.3"}, "AWS VPC CNI [10.1.2.3]"},
		"AWS, IPv6":          {annotations{aws: "2001:db8::3"}, "AWS VPC CNI [2001:db8::3]"},
		"Multus":             {annotations{multus: multusStatus}, "Multus [10.1.2.3 fd00::3]"},

		"the network before Multus":    {annotations{multus: multusStatus, calico: "10.1.2.4/32"}, "Calico [10.1.2.4]"},
		"a bad one hides no other":     {annotations{multus: multusStatus, calico: "?"}, "Multus [10.1.2.3 fd00::3]"},
		"one address of each family":   {annotations{calico: "10.1.2.3/32,10.1.2.4/32,::ffff:10.1.2.5"}, "Calico [10.1.2.3]"},
		"as large as is allowed":       {annotations{ovn: padded(MaxSize)}, "OVN-Kubernetes [10.1.2.3 fd00::3]"},
		"too large":                    {annotations{ovn: padded(MaxSize + 1)}, ""},
		"none":                         {annotations{"note": "10.1.2.3"}, ""},
		"Calico after the sandbox":     {annotations{calico: ""}, ""},
		"kube-ovn, only asked for":     {annotations{kubeOVN: "10.1.2.3"}, ""},
		"one bad item":                 {annotations{calico: "10.1.2.3/32,fd00::3/129"}, ""},
		"a zone":                       {annotations{aws: "fd00::3%eth0"}, ""},
		"no pod's address":             {annotations{calico: "0.0.0.0/0,127.0.0.1,ff02::1"}, ""},
		"cut-off JSON":                 {annotations{ovn: ovnNetworks[:len(ovnNetworks)-1]}, ""},
		"JSON of another shape":        {annotations{ovn: multusStatus, multus: ovnNetworks}, ""},
		"only a secondary interface":   {annotations{multus: `[{"name":"fast","ips":["10.1.2.3"]}]`}, ""},
		"only a secondary OVN network": {annotations{ovn: `{"db/blue":{"ip_addresses":["10.1.2.3/24"]}}`}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			got := ""
			if a, ok := Read(tc.annotations); ok {
				got = fmt.Sprint(a.Network, " ", a.Addrs)
				if !slices.Contains(Keys(), a.Annotation) || tc.annotations[a.Annotation] == "" {
					t.Errorf("it names the annotation %q", a.Annotation)
				}
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
