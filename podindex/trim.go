package podindex

import (
	"bytes"
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// cuts names what to leave out of a protobuf message, by field number: nil for a whole field,
// or else the cuts within it. Kubernetes never changes a field's number.
type cuts map[protowire.Number]cuts

var (
	containerStatusCuts = cuts{3: nil, 6: nil, 7: nil, 8: nil, 10: nil, 11: nil, 12: nil} // lastState, image, ids, resources, mounts

	// podCuts is the bulk of a pod that podRecord never reads.
	podCuts = cuts{
		1: {13: nil, 17: nil},                          // metadata: ownerReferences, managedFields
		2: {1: nil, 2: nil, 18: nil, 20: nil, 22: nil}, // spec: volumes, containers, affinity, initContainers, tolerations
		3: {8: containerStatusCuts, 10: containerStatusCuts},
	}
)

// apply appends what remains of message to out. It reports false if message is malformed.
func (c cuts) apply(out, message []byte) ([]byte, bool) {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, false
		}
		field := message[:size]
		message = message[size:]
		switch inner, cut := c[number]; {
		case !cut || kind != protowire.BytesType:
			out = append(out, field...)
		case inner != nil:
			_, _, tagSize := protowire.ConsumeTag(field)
			value, _ := protowire.ConsumeBytes(field[tagSize:])
			out = append(out, field[:tagSize]...)
			start := len(out)
			var ok bool
			if out, ok = inner.apply(out, value); !ok {
				return nil, false
			}
			var length [binary.MaxVarintLen64]byte
			out = slices.Insert(out, start, protowire.AppendVarint(length[:0], uint64(len(out)-start))...) //nolint:gosec // out only grows
		}
	}
	return out, true
}

// envelopes are the starts of a Pod and a PodList on the wire. Field 2, the object itself, follows.
var envelopes = []struct {
	header []byte
	cuts   cuts
}{
	{[]byte("k8s\x00\x0a\x09\x0a\x02v1\x12\x03Pod"), cuts{2: podCuts}},
	{[]byte("k8s\x00\x0a\x0d\x0a\x02v1\x12\x07PodList"), cuts{2: {2: podCuts}}},
}

// trimmer decodes pods without their bulk, and anything else as it is. Decoding whole pods makes so
// much garbage during the first list that the collector lets the heap grow far beyond what is kept.
type trimmer struct{ runtime.Serializer }

func (t trimmer) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	for _, e := range envelopes {
		if message, ok := bytes.CutPrefix(data, e.header); ok {
			if trimmed, ok := e.cuts.apply(append(make([]byte, 0, len(data)/4), e.header...), message); ok {
				return t.Serializer.Decode(trimmed, defaults, into)
			}
		}
	}
	return t.Serializer.Decode(data, defaults, into)
}

// trimming puts a trimmer in the place of the protobuf serializer.
type trimming struct{ runtime.NegotiatedSerializer }

func (t trimming) SupportedMediaTypes() []runtime.SerializerInfo {
	infos := slices.Clone(t.NegotiatedSerializer.SupportedMediaTypes())
	for i, info := range infos {
		if info.MediaType == runtime.ContentTypeProtobuf {
			infos[i].Serializer = trimmer{info.Serializer}
		}
	}
	return infos
}
