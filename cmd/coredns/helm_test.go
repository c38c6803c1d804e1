package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/podptr/podptr/internal/version"

	"sigs.k8s.io/yaml"
)

// The chart writes each plugin as "NAME PARAMETERS { CONFIGBLOCK }", and adds nothing of its own.
func TestHelmValuesMakeACorefileThatStarts(t *testing.T) {
	var values struct {
		Image   struct{ Tag string }
		Servers []struct {
			Zones   []struct{ Zone string }
			Port    int
			Plugins []struct{ Name, Parameters, ConfigBlock string }
		}
	}
	text, err := os.ReadFile("../../deploy/helm/values.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &values)
	}
	if err != nil {
		t.Fatal(err)
	}
	if values.Image.Tag != version.Tag {
		t.Errorf("the image's tag is %s, want %s", values.Image.Tag, version.Tag)
	}

	var corefile strings.Builder
	for _, server := range values.Servers {
		fmt.Fprintf(&corefile, "%s:%d {\n", server.Zones[0].Zone, server.Port)
		for _, p := range server.Plugins {
			if p.ConfigBlock != "" {
				p.Parameters += " {\n" + p.ConfigBlock + "\n}"
			}
			fmt.Fprintln(&corefile, p.Name, p.Parameters)
		}
		corefile.WriteString("}\n")
	}
	// Cluster DNS needs these, and the chart's probes need health and ready.
	for _, name := range []string{"podptr", "kubernetes", "forward", "health", "ready"} {
		if !strings.Contains(corefile.String(), "\n"+name+" ") {
			t.Errorf("%s is missing from:\n%s", name, &corefile)
		}
	}
	start(t, onLoopback(t, corefile.String(), emptyCluster(t)))
}
