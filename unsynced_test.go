package podptr

import (
	"testing"
	"time"

	"github.com/podptr/podptr/internal/testing/fakeapi"
	"github.com/podptr/podptr/internal/testing/fixture"

	"github.com/miekg/dns"
)

func TestAnAddressIsNotDeniedUntilKubernetesHasSynced(t *testing.T) {
	const clusterIP, vmAddr = "10.96.0.1", "192.0.2.1"
	for name, faults := range map[string]fakeapi.Faults{
		"podptr has not synced either": {Forbid: "services"},
		"podptr has synced":            {Forbid: "endpointslices"},
	} {
		inBubble(t, name, func(t *testing.T) {
			api := fakeapi.New(fixture.Namespace("default"))
			api.SetFaults(faults)
			spec := blockSpec{upstream: upstream{names: map[string]string{vmAddr: vm}}}
			without := startBlock(t, api, spec)
			spec.podptr = "podptr"
			with := startBlock(t, api, spec)

			without.want(clusterIP, dns.TypePTR, passed)
			with.want(clusterIP, dns.TypePTR, "SERVFAIL ra |")
			with.want(vmAddr, dns.TypePTR, "NOERROR ra 30 PTR "+vm+" |")
			with.want("missing.example.org.", dns.TypeA, passed)

			api.SetFaults(fakeapi.Faults{})
			time.Sleep(time.Minute) // client-go's longest backoff
			with.want(clusterIP, dns.TypePTR, passed)
		})
	}
}
