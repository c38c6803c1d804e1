package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// BusyboxImage is on every node. It sleeps, and has sh, nslookup, wget and a few more in /bin.
const BusyboxImage = "lab.invalid/busybox:1"

// Image describes an image of static binaries on top of busybox.
type Image struct {
	// Name needs a tag other than "latest", or the kubelet will try to pull it.
	Name string
	// Files maps paths in the image to executables on the host.
	Files      map[string]string
	Entrypoint []string
	// User defaults to root.
	User string
	// BindLowPorts gives Files the capability cap_net_bind_service.
	BindLowPorts bool
}

// MakeImage builds an image and gives it to every node.
func (c *Cluster) MakeImage(ctx context.Context, image Image) error {
	layer, err := image.layer()
	if err != nil {
		return fmt.Errorf("making %s (is all it holds in lab.Needs?): %w", image.Name, err)
	}
	var entrypoint []string
	for _, arg := range image.Entrypoint {
		entrypoint = append(entrypoint, fmt.Sprintf("%q", arg))
	}
	archive, err := makeTar([]tarEntry{
		{tar.Header{Name: "layer.tar"}, layer},
		{tar.Header{Name: "config.json"}, fmt.Appendf(nil,
			`{"os":"linux","architecture":%q,"config":{"Env":["PATH=/usr/local/bin:/bin"],"User":%q,"Entrypoint":[%s]},"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
			runtime.GOARCH, image.User, strings.Join(entrypoint, ","), sha256.Sum256(layer))},
		{tar.Header{Name: "manifest.json"}, fmt.Appendf(nil, `[{"Config":"config.json","Layers":["layer.tar"],"RepoTags":[%q]}]`, image.Name)},
	})
	if err != nil {
		return err
	}
	return c.ctrImages(ctx, archive, "import", "--snapshotter=native", "-")
}

// ImportImage gives every node the images in a Docker or OCI archive.
func (c *Cluster) ImportImage(ctx context.Context, archive string) error {
	return c.ctrImages(ctx, nil, "import", "--snapshotter=native", archive)
}

// TagImage gives an image a second name on every node.
func (c *Cluster) TagImage(ctx context.Context, from, to string) error {
	return c.ctrImages(ctx, nil, "tag", from, to)
}

// ctrImages runs "ctr images" on every node.
func (c *Cluster) ctrImages(ctx context.Context, stdin []byte, args ...string) error {
	return c.onEachNode(func(n *Node) error {
		cmd := n.Command(ctx, "ctr", append([]string{"--namespace=k8s.io", "images"}, args...)...)
		cmd.Stdin = bytes.NewReader(stdin)
		_, err := output(cmd)
		return err
	})
}

// EtcdImage gives every node an image of etcd, once, and returns its name. The binary is the entrypoint,
// and is on PATH as well as at /usr/local/bin/etcd, where the official image has it.
func (c *Cluster) EtcdImage(ctx context.Context, version EtcdVersion) (string, error) {
	return c.images.ensure(ctx, c, Image{
		Name:       "lab.invalid/etcd:" + string(version),
		Files:      map[string]string{"/usr/local/bin/etcd": version.binary()},
		Entrypoint: []string{"/usr/local/bin/etcd"},
	})
}

// CoreDNSImage gives every node an image of this checkout's coredns, once, and returns its name.
// It has the tag that kubeadm 1.34 expects, since kubeadm refuses to upgrade from an unknown one.
func (c *Cluster) CoreDNSImage(ctx context.Context) (string, error) {
	return c.images.ensure(ctx, c, Image{
		Name:         "lab.invalid/coredns:v1.12.1",
		Files:        map[string]string{"/coredns": Binary("coredns")},
		Entrypoint:   []string{"/coredns"},
		User:         "65532:65532",
		BindLowPorts: true,
	})
}

// ProvideStock builds CoreDNS without podptr, for [Cluster.StockImage]. It is for [Needs.Prepare].
func ProvideStock() error {
	return build(Root(), "github.com/coredns/coredns", Binary("coredns-stock"))
}

// StockImageName is that of [Cluster.StockImage].
const StockImageName = "lab.invalid/stock/coredns:v1.12.1"

// StockImage gives every node an image of CoreDNS without podptr. It needs [ProvideStock].
func (c *Cluster) StockImage(ctx context.Context) (string, error) {
	return c.images.ensure(ctx, c, Image{
		Name: StockImageName, Files: map[string]string{"/coredns": Binary("coredns-stock")},
		Entrypoint: []string{"/coredns"}, User: "65532:65532", BindLowPorts: true,
	})
}

// imageSet remembers the images already made.
type imageSet struct {
	mu    sync.Mutex
	names []string
}

func (s *imageSet) ensure(ctx context.Context, c *Cluster, image Image) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.names, image.Name) {
		if err := c.MakeImage(ctx, image); err != nil {
			return "", err
		}
		s.names = append(s.names, image.Name)
	}
	return image.Name, nil
}

func (image Image) layer() ([]byte, error) {
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(busybox)
	if err != nil {
		return nil, err
	}
	entries := []tarEntry{
		{Header: tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}},
		{tar.Header{Name: "bin/busybox", Mode: 0o755}, content},
	}
	for applet := range strings.FieldsSeq("cat date echo false grep hostname ls nslookup sh sleep test touch true wget") {
		entries = append(entries, tarEntry{Header: tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}})
	}
	for _, name := range slices.Sorted(maps.Keys(image.Files)) {
		content, err := os.ReadFile(image.Files[name])
		if err != nil {
			return nil, err
		}
		header := tar.Header{Name: path.Clean("./" + name), Mode: 0o755}
		if image.BindLowPorts {
			// struct vfs_cap_data: revision 2 with the effective bit, then the permitted set.
			caps := make([]byte, 20)
			binary.LittleEndian.PutUint32(caps, 0x02000001)
			binary.LittleEndian.PutUint32(caps[4:], 1<<unix.CAP_NET_BIND_SERVICE)
			header.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": string(caps)}
		}
		entries = append(entries, tarEntry{header, content})
	}
	return makeTar(entries)
}

type tarEntry struct {
	tar.Header
	content []byte
}

func makeTar(entries []tarEntry) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		entry.Size = int64(len(entry.content))
		if err := w.WriteHeader(&entry.Header); err != nil {
			return nil, err
		}
		if _, err := w.Write(entry.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}
