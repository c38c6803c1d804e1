package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// Corefile is kubeadm's Corefile, adapted to a process on the node: it binds one address and
// reads a kubeconfig. On Addr it serves DNS on port 53, health on 8080, ready on 8181 and metrics on 9153.
type Corefile struct {
	// Addr is an address of the node. [Cluster.StartDNS] defaults it to a new one.
	Addr string
	// Podptr is the plugin's stanza, or any other lines to add. Empty gives stock behaviour.
	Podptr string
	// Kubernetes are lines for the kubernetes plugin's block, in place of "pods insecure".
	Kubernetes string
	// Kubeconfig defaults to [AdminKubeconfig].
	Kubeconfig string
	// Upstream defaults to [UpstreamIP].
	Upstream string
	// Lameduck defaults to 5 s.
	Lameduck time.Duration
}

func (f Corefile) String() string {
	return fmt.Sprintf(`.:53 {
    bind %s
    errors
    health %s {
        lameduck %s
    }
    ready %s
    %s
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        kubeconfig %s
        %s
        fallthrough in-addr.arpa ip6.arpa
        ttl 30
    }
    prometheus %s
    forward . %s {
        max_concurrent 1000
    }
    cache 30 {
        disable success cluster.local
        disable denial cluster.local
    }
    loop
    reload
    loadbalance
}
`, f.Addr, net.JoinHostPort(f.Addr, "8080"), cmp.Or(f.Lameduck, 5*time.Second), net.JoinHostPort(f.Addr, "8181"), f.Podptr,
		cmp.Or(f.Kubeconfig, AdminKubeconfig), cmp.Or(f.Kubernetes, "pods insecure"),
		net.JoinHostPort(f.Addr, "9153"), cmp.Or(f.Upstream, UpstreamIP))
}

// CoreDNS is a coredns process, running on the node.
type CoreDNS struct {
	*Process
	// Addr is the address that it serves, if [Cluster.StartDNS] started it.
	Addr string
	// Path is its Corefile.
	Path string
}

// StartCoreDNS runs coredns with any Corefile, and with env added to its environment. It returns
// once the sockets are open, whether or not the server is ready. The name is that of its log.
func StartCoreDNS(ctx context.Context, name, corefile string, env ...string) (*CoreDNS, error) {
	return startCoreDNS(ctx, Binary("coredns"), name, corefile, env)
}

func startCoreDNS(ctx context.Context, program, name, corefile string, env []string) (*CoreDNS, error) {
	dir, err := os.MkdirTemp("", "coredns")
	if err != nil {
		return nil, err
	}
	d := &CoreDNS{Path: filepath.Join(dir, "Corefile")}
	if err := writeFile(d.Path, []byte(corefile)); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "-conf", d.Path)
	cmd.Env = append(os.Environ(), env...)
	if d.Process, err = Spawn(name, cmd); err != nil {
		return nil, err
	}
	if err := d.Await(ctx, waitLimit, func(context.Context) error {
		if !strings.Contains(d.Output(), "CoreDNS-") { // printed once the servers have started
			return errors.New("it has not printed its version")
		}
		return nil
	}); err != nil {
		d.Kill()
		return nil, err
	}
	return d, nil
}

// Reload replaces the Corefile and asks for a reload. It does not wait for the outcome.
func (d *CoreDNS) Reload(corefile string) error {
	if err := writeFile(d.Path+".new", []byte(corefile)); err != nil {
		return err
	}
	if err := os.Rename(d.Path+".new", d.Path); err != nil {
		return err
	}
	return d.Signal(syscall.SIGUSR1)
}

// StartDNS runs coredns with kubeadm's Corefile and any env added, and waits until it is ready.
func (c *Cluster) StartDNS(ctx context.Context, name string, corefile Corefile, env ...string) (*CoreDNS, error) {
	return c.StartDNSProgram(ctx, Binary("coredns"), name, corefile, env...)
}

// StartDNSProgram is [Cluster.StartDNS] with any build of CoreDNS.
func (c *Cluster) StartDNSProgram(ctx context.Context, program, name string, corefile Corefile, env ...string) (d *CoreDNS, err error) {
	if corefile.Addr == "" {
		if corefile.Addr, err = NewAddress(c.options.Family); err != nil {
			return nil, err
		}
	}
	if d, err = startCoreDNS(ctx, program, name, corefile.String(), env); err != nil {
		return nil, err
	}
	d.Addr = corefile.Addr
	if err := d.Await(ctx, 5*time.Minute, func(ctx context.Context) error {
		return httpOK(ctx, "http://"+net.JoinHostPort(d.Addr, "8181")+"/ready")
	}); err != nil {
		d.Kill()
		return nil, err
	}
	return d, nil
}

var manifestImage = regexp.MustCompile(`(?m)^(\s*image:).*$`)

// KubeadmCoreDNS returns kubeadm's own manifest for cluster DNS, with only the image changed.
func (c *Cluster) KubeadmCoreDNS(ctx context.Context, image string) (string, error) {
	manifest, err := Run(ctx, c.options.Kubernetes.binary("kubeadm"), "init", "phase", "addon", "coredns", "--print-manifest",
		"--kubernetes-version="+string(c.options.Kubernetes), "--service-cidr="+ServiceCIDRv4, "--kubeconfig="+AdminKubeconfig)
	return manifestImage.ReplaceAllString(manifest, "$1 "+image), err
}

// ApplyKubeadmCoreDNS applies [Cluster.KubeadmCoreDNS] and waits until the kube-dns Service answers.
// It needs [Options.KubeProxy].
func (c *Cluster) ApplyKubeadmCoreDNS(ctx context.Context, image string) error {
	manifest, err := c.KubeadmCoreDNS(ctx, image)
	if err != nil {
		return err
	}
	if err := c.Apply(ctx, manifest); err != nil {
		return err
	}
	if err := c.AwaitRollout(ctx, "kube-system", "deployment/coredns"); err != nil {
		return err
	}
	return c.AwaitKubeDNS(ctx)
}

// AwaitKubeDNS waits until the kube-dns Service answers.
func (c *Cluster) AwaitKubeDNS(ctx context.Context) error {
	return Await(ctx, "the kube-dns Service", waitLimit, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := Resolver(KubeDNSIP).LookupHost(ctx, "kubernetes.default.svc.cluster.local.")
		return err
	})
}

// Resolver asks the server at addr, on port 53, with the resolver that etcd uses.
func Resolver(addr string) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(addr, "53"))
	}}
}

func httpOK(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return nil
}
