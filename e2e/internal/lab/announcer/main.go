// Command announcer is a CNI plugin for the end of the lab's chain. As Calico does, it writes a pod's
// addresses into an annotation during ADD, and so before any of the pod's containers starts.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"os"
	"path"
	"strings"
	"time"
)

const annotation = "cni.projectcalico.org/podIPs"

// config is the plugin's entry in the node's network configuration, with what the runtime adds.
type config struct {
	Server, CA, Token string
	// Patterns is a directory. Each file in it holds a pattern of the namespaces to announce in.
	Patterns   string
	PrevResult json.RawMessage
}

func main() {
	switch os.Getenv("CNI_COMMAND") {
	case "VERSION":
		fmt.Println(`{"cniVersion": "1.0.0", "supportedVersions": ["1.0.0"]}`)
	case "ADD":
		if err := add(); err != nil {
			log.Fatal(err) // the runtime puts this in the pod's events
		}
	}
}

func add() error {
	var c config
	if err := json.NewDecoder(os.Stdin).Decode(&c); err != nil {
		return err
	}
	namespace, pod := argument("K8S_POD_NAMESPACE"), argument("K8S_POD_NAME")
	wanted, err := c.covers(namespace)
	if err != nil {
		return err
	}
	if wanted {
		if err := c.announce(namespace, pod); err != nil {
			return fmt.Errorf("annotating %s/%s: %w", namespace, pod, err)
		}
	}
	_, err = os.Stdout.Write(c.PrevResult)
	return err
}

func argument(name string) string {
	for pair := range strings.SplitSeq(os.Getenv("CNI_ARGS"), ";") {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

func (c config) covers(namespace string) (bool, error) {
	files, err := os.ReadDir(c.Patterns)
	if err != nil {
		return false, err
	}
	for _, file := range files {
		pattern, err := os.ReadFile(path.Join(c.Patterns, file.Name()))
		if os.IsNotExist(err) { // its test has just ended
			continue
		}
		if err != nil {
			return false, err
		}
		if matches, err := path.Match(string(pattern), namespace); matches || err != nil {
			return matches, err
		}
	}
	return false, nil
}

func (c config) announce(namespace, pod string) error {
	var result struct {
		IPs []struct{ Address netip.Prefix }
	}
	if err := json.Unmarshal(c.PrevResult, &result); err != nil {
		return err
	}
	var addrs []string
	for _, ip := range result.IPs {
		addr := ip.Address.Addr()
		addrs = append(addrs, netip.PrefixFrom(addr, addr.BitLen()).String())
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, annotation, strings.Join(addrs, ","))
	return c.patch("/api/v1/namespaces/"+namespace+"/pods/"+pod+"/status", patch)
}

func (c config) patch(resource string, patch []byte) error {
	ca, err := os.ReadFile(c.CA)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	client := http.Client{
		Timeout:   time.Minute,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}},
	}
	request, err := http.NewRequest(http.MethodPatch, c.Server+resource, bytes.NewReader(patch))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Content-Type", "application/merge-patch+json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the API server said %s", response.Status)
	}
	return nil
}
