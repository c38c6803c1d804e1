package etcdpod

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/podptr/podptr/internal/cli/kube/mounts"
)

// readConfigFile reads the file that --config-file names.
func (e *Etcd) readConfigFile(ctx context.Context, objects *mounts.Reader) {
	if e.Setting("config-file") == "" {
		return
	}
	content, origin, err := e.File(ctx, objects, "config-file")
	e.FromFile, e.flags = true, map[string]string{}
	if err != nil {
		e.ConfigErr = fmt.Errorf("--config-file: %w", err)
		return
	}
	var file map[string]json.RawMessage
	if err := yaml.Unmarshal(content, &file); err != nil {
		e.ConfigErr = fmt.Errorf("--config-file: %s: %w", origin, err)
		return
	}
	for key, value := range file {
		if !strings.HasPrefix(key, "peer-") && !strings.HasSuffix(key, "-file") { // etcd reads those only in a section
			e.flags[key] = flagValue(value)
		}
	}
	// The two sections have the same keys, whose flags differ by a prefix.
	for section, prefix := range map[string]string{"client-transport-security": "", "peer-transport-security": "peer-"} {
		var settings map[string]json.RawMessage
		_ = json.Unmarshal(file[section], &settings) // an absent section has no settings
		for key, value := range settings {
			if strings.HasPrefix(key, "allowed-") {
				key = "cert-" + key
			}
			e.flags[prefix+key] = flagValue(value)
		}
	}
}

// flagValue writes a value of the file as it would be written in a flag.
func flagValue(value json.RawMessage) string {
	var list []string
	if json.Unmarshal(value, &list) == nil {
		return strings.Join(list, ",")
	}
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	return string(value)
}
