package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// The chart writes each plugin as "NAME PARAMETERS { CONFIGBLOCK }", and adds nothing of its own.
func TestHelmValuesMakeACorefileThatStarts(t *testing.T) {
	var values struct {
		Env     []corev1.EnvVar
		Servers []struct {
			Zones []struct {
				Zone   string
				UseTCP bool `json:"use_tcp"`
			}
			Port    int
			Plugins []struct{ Name, Parameters, ConfigBlock string }
		}
	}
	text, err := os.ReadFile("../../deploy/helm/values.yaml")
	if err == nil {
		err = yaml.UnmarshalStrict(text, &values) // any other key would override a choice of the user's
	}
	if err != nil {
		t.Fatal(err)
	}
	// The API server fills in a missing divisor, which Argo CD then shows as a difference for ever.
	if divisor := values.Env[0].ValueFrom.ResourceFieldRef.Divisor; divisor.String() != "1" {
		t.Errorf("GOMEMLIMIT has the divisor %s, want 1", &divisor)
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
