package podindex

import (
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Resolver is what a pod's dnsConfig says about how long its resolver waits. The zero Resolver has the defaults.
// The fields are bytes, so that they fit into the padding of a pod's record.
type Resolver struct {
	TimeoutSeconds uint8 // 0 if not set
	Attempts       uint8 // 0 if not set
}

// The defaults of Go, glibc and musl.
const (
	defaultTimeout  = 5 * time.Second
	defaultAttempts = 2
)

// Timeout returns how long the resolver waits for one reply.
func (r Resolver) Timeout() time.Duration {
	if r.TimeoutSeconds == 0 {
		return defaultTimeout
	}
	return time.Duration(r.TimeoutSeconds) * time.Second
}

// GivesUpAfter returns how long a lookup takes if its nameserver never replies.
func (r Resolver) GivesUpAfter() time.Duration {
	if r.Attempts == 0 {
		return defaultAttempts * r.Timeout()
	}
	return time.Duration(r.Attempts) * r.Timeout()
}

func resolverOf(config *corev1.PodDNSConfig) (r Resolver) {
	if config == nil {
		return r
	}
	for _, option := range config.Options {
		// The kubelet writes NAME or NAME:VALUE, so the name "timeout:2" works too.
		name, value, hasValue := strings.Cut(option.Name, ":")
		if !hasValue && option.Value != nil {
			value, hasValue = *option.Value, *option.Value != ""
		}
		switch {
		case hasValue && name == "timeout":
			r.TimeoutSeconds = optionNumber(value)
		case hasValue && name == "attempts":
			r.Attempts = optionNumber(value)
		}
	}
	return r
}

// optionNumber reads a value as Go's resolver does: its leading digits, and at least 1.
func optionNumber(value string) uint8 {
	n := 0
	for _, c := range value {
		if c < '0' || c > '9' {
			break
		}
		n = min(10*n+int(c-'0'), math.MaxUint8)
	}
	return uint8(max(n, 1))
}
