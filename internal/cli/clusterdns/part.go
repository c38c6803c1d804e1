package clusterdns

import "errors"

// A Part is one piece of a [Snapshot]. It is present, absent or unknown. It is absent only if the API
// server has said that there is no such thing. The zero Part is unknown, like one that was not asked for.
type Part[T any] struct {
	value T
	state presence
	why   error
}

type presence int

const (
	unknown presence = iota
	absent
	present
)

var errNotRead = errors.New("it was not read")

func presentPart[T any](value T) Part[T]   { return Part[T]{value: value, state: present} }
func absentPart[T any](why error) Part[T]  { return Part[T]{state: absent, why: why} }
func unknownPart[T any](why error) Part[T] { return Part[T]{why: why} }

// missingLike returns a part that is absent or unknown for the same reason as other, which must not be present.
func missingLike[T, U any](other Part[U]) Part[T] { return Part[T]{state: other.state, why: other.why} }

// Get returns the value, and whether it is present.
func (p Part[T]) Get() (T, bool) { return p.value, p.Present() }

// Value returns the zero T unless p is present. It is for callers that have dealt with the other two states.
func (p Part[T]) Value() T { return p.value }

// Present reports whether the thing was read.
func (p Part[T]) Present() bool { return p.state == present }

// Absent reports whether the thing is known not to exist.
func (p Part[T]) Absent() bool { return p.state == absent }

// Unknown reports whether the thing may exist, but could not be read.
func (p Part[T]) Unknown() bool { return p.state == unknown }

// Why says why p is absent or unknown. It is nil if p is present.
func (p Part[T]) Why() error {
	if p.Unknown() && p.why == nil {
		return errNotRead
	}
	return p.why
}

// WhyUnknown is like Why, but nil for an absent part too.
func (p Part[T]) WhyUnknown() error {
	if p.Unknown() {
		return p.Why()
	}
	return nil
}
