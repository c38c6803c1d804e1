package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/podptr/podptr/internal/cli/etcd/pki"
)

// Where the control plane is.
const (
	// APIServer is the API server's host and port. Its certificate is valid for 127.0.0.1 too.
	APIServer = NodeIPv4 + ":6443"
	// StoreURL is the client URL of the API server's etcd.
	StoreURL = "http://127.0.0.1:23790"
	// AdminKubeconfig may do anything.
	AdminKubeconfig = runDir + "/admin.conf"
	// LimitedKubeconfig is that of [LimitedUser], who has no rights until a test binds a role.
	LimitedKubeconfig = runDir + "/limited.conf"
	// LimitedUser is the user of [LimitedKubeconfig].
	LimitedUser = "limited"

	controlDir = runDir + "/control-plane"
)

// AdmissionPolicyFlags are the [Options.APIServerFlags] that turn on MutatingAdmissionPolicy in its version v1beta1.
var AdmissionPolicyFlags = []string{"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"}

// Family selects the address families of pods and Services.
type Family int

// With IPv4 or IPv6, pods have that family only. Services can have either, and default to IPv6
// only with IPv6.
const (
	IPv4 Family = iota
	IPv6
	DualStack
)

// Options describe a cluster. The zero value is an API server and its store, and nothing else.
type Options struct {
	// Kubernetes defaults to [Kubernetes134].
	Kubernetes KubernetesVersion
	Family     Family
	// Preload may write under /registry/ in the store before the API server first starts.
	Preload func(ctx context.Context, store *clientv3.Client) error
	// APIServerFlags are added to the lab's own.
	APIServerFlags []string
	// Upstream answers at [UpstreamIP], in place of a CoreDNS that denies every name. Only a program's
	// first cluster can have one.
	Upstream dns.Handler
	// Controllers runs those for EndpointSlices, workloads, disruption budgets, namespaces,
	// quotas, ServiceAccounts and garbage collection. None of them minds a pod on a node that is not there.
	Controllers bool

	// Node runs containerd, a kubelet and the scheduler, and implies Controllers. A program can
	// start one node in its life.
	Node bool
	// ExtraNodes join that node, each with a network and a container runtime of its own. They need [IPv4].
	ExtraNodes int
	// KubeProxy makes cluster IPs work, which pods need to reach the API server.
	KubeProxy bool
	// ClusterDNS is the nameserver of pods. It defaults to [KubeDNSIP] with KubeProxy, and to
	// [Cluster.NodeIP] without.
	ClusterDNS string
}

// Cluster is a running Kubernetes.
type Cluster struct {
	// Client and Config are the administrator's, with no rate limit.
	Client *kubernetes.Clientset
	Config *rest.Config
	// Store is a client of the API server's etcd.
	Store *clientv3.Client
	// Nodes begin with [NodeName], on whose network this program is.
	Nodes []*Node
	// CA signed the API server's certificate, and signs those of etcd pods.
	CA *pki.KeyPair

	options   Options
	apiServer *Process
	images    imageSet

	mu        sync.Mutex // guards processes
	processes []*Process
}

// Start starts a cluster and waits until it is usable. Only one can run at a time. If one of its
// components dies, other than by [Process.Kill] or [Process.Stop], the program ends with its log.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if os.Getenv(stageEnv) != stageInside {
		return nil, errors.New("call lab.Isolate before lab.Start")
	}
	options.Kubernetes = cmp.Or(options.Kubernetes, Kubernetes134)
	c := &Cluster{options: options}
	steps := []func(context.Context) error{c.startUpstream, c.writeCredentials, c.startStore, c.StartAPIServer}
	if options.Controllers || options.Node {
		steps = append(steps, c.startControllers)
	}
	if options.Node {
		steps = append(steps, c.startNodes)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, c.Stop())
		}
	}
	return c, nil
}

// Stop kills the cluster's processes and discards its store, so that another can start. There is
// no need to call it before the program ends.
func (c *Cluster) Stop() error {
	if c.Store != nil {
		_ = c.Store.Close() // reports only its own cancellation
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.processes {
		p.stopped.Store(true) // some exit of their own accord when another goes
	}
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	return os.RemoveAll(controlDir)
}

// NodeIP is the node's address in the cluster's first family.
func (c *Cluster) NodeIP() string {
	if c.options.Family == IPv6 {
		return NodeIPv6
	}
	return NodeIPv4
}

// spawn starts a component that the cluster cannot do without.
func (c *Cluster) spawn(name string, cmd *exec.Cmd) (*Process, error) {
	p, err := Spawn(name, cmd)
	if err != nil {
		return nil, err
	}
	go p.supervise()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.processes = append(c.processes, p)
	return p, nil
}

func (c *Cluster) spawnKube(name string, args ...string) (*Process, error) {
	return c.spawn(name, exec.Command(c.options.Kubernetes.binary(name), args...))
}

func (c *Cluster) writeCredentials(context.Context) (err error) {
	if c.CA, err = pki.NewCA("podptr e2e CA"); err != nil {
		return err
	}
	serving, err := c.CA.Issue("kube-apiserver", NodeIPv4, NodeIPv6, "127.0.0.1", KubernetesIP, "fd00:96::1", "kubernetes.default.svc")
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"ca.crt": c.CA.CertPEM, "tls.crt": serving.CertPEM, "tls.key": serving.KeyPEM,
		"tokens.csv": []byte("admin,admin,1,system:masters\n" + LimitedUser + "," + LimitedUser + ",2\n"),
	} {
		if err := writeFile(controlDir+"/"+name, content); err != nil {
			return err
		}
	}
	for path, token := range map[string]string{AdminKubeconfig: "admin", LimitedKubeconfig: LimitedUser} {
		if err := clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: "https://" + APIServer, CertificateAuthorityData: c.CA.CertPEM}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
			CurrentContext: "lab",
		}, path); err != nil {
			return err
		}
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", AdminKubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Client, err = kubernetes.NewForConfig(c.Config)
	return err
}

func (c *Cluster) startStore(ctx context.Context) error {
	store, err := c.spawn("store", exec.Command(Etcd37.binary(),
		"--data-dir="+controlDir+"/store", "--unsafe-no-fsync", "--quota-backend-bytes=8000000000",
		"--max-txn-ops=10000", "--max-request-bytes=10000000", "--log-level=warn",
		"--listen-client-urls="+StoreURL, "--advertise-client-urls="+StoreURL, "--listen-peer-urls=http://127.0.0.1:23800"))
	if err != nil {
		return err
	}
	if err := store.Await(ctx, time.Minute, func(ctx context.Context) error { return httpOK(ctx, StoreURL+"/health") }); err != nil {
		return err
	}
	if c.Store, err = clientv3.New(clientv3.Config{Endpoints: []string{StoreURL}, Logger: zap.NewNop(), MaxCallSendMsgSize: 10_000_000}); err != nil {
		return err
	}
	if c.options.Preload != nil {
		if err := c.options.Preload(ctx, c.Store); err != nil {
			return fmt.Errorf("preloading the store: %w", err)
		}
	}
	return nil
}

// APIServerProcess is the latest API server, to kill, or to freeze with SIGSTOP.
func (c *Cluster) APIServerProcess() *Process { return c.apiServer }

// StartAPIServer starts the API server again after it was killed, and waits until it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context) (err error) {
	serviceCIDRs := ServiceCIDRv4 + "," + ServiceCIDRv6
	if c.options.Family == IPv6 {
		serviceCIDRs = ServiceCIDRv6 + "," + ServiceCIDRv4
	}
	// Nothing would lift the taint of a new node; without a node, pods need no ServiceAccount.
	disabled := "TaintNodesByCondition"
	if !c.options.Node {
		disabled += ",ServiceAccount"
	}
	key := controlDir + "/tls.key"
	c.apiServer, err = c.spawnKube("kube-apiserver", append([]string{
		"--etcd-servers=" + StoreURL,
		"--advertise-address=" + c.NodeIP(),
		"--service-cluster-ip-range=" + serviceCIDRs,
		"--tls-cert-file=" + controlDir + "/tls.crt", "--tls-private-key-file=" + key,
		"--token-auth-file=" + controlDir + "/tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + controlDir + "/tls.crt", "--service-account-signing-key-file=" + key,
		"--kubelet-preferred-address-types=InternalIP",
		"--disable-admission-plugins=" + disabled,
		"--allow-privileged",
	}, c.options.APIServerFlags...)...)
	if err != nil {
		return err
	}
	// A preloaded store of 150,000 pods takes minutes.
	return c.apiServer.Await(ctx, 10*time.Minute, func(ctx context.Context) error {
		return c.Client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

func (c *Cluster) startControllers(ctx context.Context) error {
	p, err := c.spawnKube("kube-controller-manager",
		"--kubeconfig="+AdminKubeconfig, "--leader-elect=false", "--secure-port=0",
		"--root-ca-file="+controlDir+"/ca.crt", "--kube-api-qps=500", "--kube-api-burst=1000",
		"--controllers="+strings.Join([]string{
			"endpointslice", "endpointslicemirroring", "deployment", "replicaset", "statefulset", "daemonset", "job",
			"disruption", "garbagecollector", "namespace", "serviceaccount", "root-ca-cert-publisher", "clusterrole-aggregation",
			"resourcequota", "pvc-protection",
		}, ","))
	if err != nil {
		return err
	}
	return p.Await(ctx, 5*time.Minute, func(ctx context.Context) error {
		return errors.Join(c.namespaceUsable(ctx, "default"), c.namespaceUsable(ctx, "kube-system"))
	})
}
