package hold

import (
	"fmt"
	"strings"
	"sync"

	"github.com/podptr/podptr/podindex"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxWarnedServices is more etcd Services than have a late member at one time.
	maxWarnedServices = 1024
	// maxListed is the most starting members that one warning names.
	maxListed = 5
)

// warnOfTimeout logs that an etcd member's hold has run out, once for each starting member of its Service.
// etcd's own log says only that a certificate did not match, so this is the record of why a join failed.
func (w *Waiter) warnOfTimeout(now assessment) {
	client := now.index.Client
	for _, service := range client.JoiningServices {
		starting := w.View.StartingIn(service)
		if len(starting) == 0 || !w.warned.advance(service, w.View.StartOf(starting[0])) {
			continue
		}
		w.Warn(fmt.Sprintf("No pod reported the address %s within %v of a lookup by etcd pod %s/%s. etcd may refuse these starting members: %s",
			now.addr, now.limit(), client.Namespace, client.Pod, listOf(starting)))
	}
}

func listOf(members []podindex.Member) string {
	var names []string
	for _, m := range members[:min(len(members), maxListed)] {
		names = append(names, m.Name)
	}
	if len(members) > maxListed {
		names = append(names, fmt.Sprintf("and %d more", len(members)-maxListed))
	}
	return strings.Join(names, ", ")
}

// warned has, for each Service, the number of the latest start that a warning has named.
type warned struct {
	mu     sync.Mutex // guards latest
	latest *simplelru.LRU[podindex.Service, uint64]
}

func newWarned() *warned {
	latest, _ := simplelru.NewLRU[podindex.Service, uint64](maxWarnedServices, nil) // fails only for a size below 1
	return &warned{latest: latest}
}

// advance reports whether start is later than any that was named for the Service, and remembers it if so.
func (w *warned) advance(service podindex.Service, start uint64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if latest, _ := w.latest.Get(service); start <= latest {
		return false
	}
	w.latest.Add(service, start)
	return true
}
