package podindex

import (
	"testing"
	"unsafe"

	corev1 "k8s.io/api/core/v1"
)

func TestResolverOptions(t *testing.T) {
	type options = []corev1.PodDNSConfigOption
	for name, tc := range map[string]struct {
		options               options
		timeout, givesUpAfter float64 // in seconds
	}{
		"none":                {nil, 5, 10},
		"others":              {options{{Name: "ndots", Value: new("2")}, {Name: "use-vc"}}, 5, 10},
		"timeout":             {options{{Name: "timeout", Value: new("2")}}, 2, 4},
		"and attempts":        {options{{Name: "timeout", Value: new("2")}, {Name: "attempts", Value: new("5")}}, 2, 10},
		"value in the name":   {options{{Name: "timeout:3"}}, 3, 6},
		"the last one counts": {options{{Name: "timeout", Value: new("1")}, {Name: "timeout", Value: new("4")}}, 4, 8},
		"no value":            {options{{Name: "timeout"}, {Name: "attempts", Value: new("")}}, 5, 10},
		"zero":                {options{{Name: "timeout", Value: new("0")}}, 1, 2},
		"with a unit":         {options{{Name: "timeout", Value: new("2s")}}, 2, 4},
		"no number":           {options{{Name: "timeout", Value: new("soon")}}, 1, 2},
		"huge":                {options{{Name: "timeout", Value: new("99999999999999999999")}}, 255, 510},
	} {
		r := resolverOf(&corev1.PodDNSConfig{Options: tc.options})
		if r.Timeout().Seconds() != tc.timeout || r.GivesUpAfter().Seconds() != tc.givesUpAfter {
			t.Errorf("%s: got a timeout of %v, and %v in all", name, r.Timeout(), r.GivesUpAfter())
		}
	}
}

func TestAPodsRecordStaysInItsSizeClass(t *testing.T) {
	if size := unsafe.Sizeof(pod{}); size > 96 {
		t.Errorf("a record takes %d bytes, want at most 96", size)
	}
}
