package podptr

import (
	"slices"

	"github.com/miekg/dns"
)

// edit changes a reply on its way to the client. It must copy the records before it changes them, since they may be a cache's or a zone's own.
type edit func(*dns.Msg)

type editor struct {
	dns.ResponseWriter
	edit edit
}

// WriteMsg edits a shallow copy, since most edits change only the header.
func (e *editor) WriteMsg(m *dns.Msg) error {
	edited := *m
	e.edit(&edited)
	return e.ResponseWriter.WriteMsg(&edited)
}

// truncate has a resolver ask again over TCP.
func truncate(m *dns.Msg) { m.Truncated = true }

// nameExists turns NXDOMAIN into NODATA, or a resolver would take it to deny our records too
// (RFC 8020). After a CNAME the code speaks of the target, and stays. So does that of a signed denial.
func nameExists(m *dns.Msg) {
	if m.Rcode != dns.RcodeNameError || len(m.Answer) > 0 || signed(m.Ns) {
		return
	}
	m.Rcode = dns.RcodeSuccess
	if !m.RecursionAvailable {
		m.Authoritative = true // with neither bit, an empty reply reads as a lame referral
	}
}

// shortLived keeps a cache in front from holding on to a reply that may be about to turn wrong.
// A denial without an SOA is not cached at all (RFC 2308, section 5), but a signed one needs its SOA.
func shortLived(m *dns.Msg, ttl uint32) {
	*m = *m.Copy()
	if m.Rcode == dns.RcodeNameError && !signed(m.Ns) {
		m.Ns = slices.DeleteFunc(m.Ns, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeSOA })
	}
	for _, rr := range slices.Concat(m.Answer, m.Ns, m.Extra) {
		if h := rr.Header(); h.Rrtype != dns.TypeOPT { // whose TTL field holds flags
			h.Ttl = min(h.Ttl, ttl)
		}
	}
}

func signed(records []dns.RR) bool {
	return slices.ContainsFunc(records, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeRRSIG })
}
