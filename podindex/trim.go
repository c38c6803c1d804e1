package podindex

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/podptr/podptr/internal/announce"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// part says what to keep of a protobuf field that is a message.
type part interface {
	// apply appends what remains of message to out. It reports false if message is malformed.
	apply(out, message []byte) ([]byte, bool)
}

// fields names what to keep of a message, by field number: nil for a whole field, or else a part of it.
// Kubernetes never changes a field's number.
type fields map[protowire.Number]part

// podFields are the parts of a pod that podRecord and the informer read.
var podFields = fields{
	1: fields{ // metadata
		1: nil, 3: nil, 5: nil, 6: nil, // name, namespace, uid, resourceVersion
		8: nil, 9: nil, 11: nil, // creationTimestamp, deletionTimestamp, labels
		12: mapKeys(announce.Keys()), // annotations
	},
	2: fields{ // spec
		2: containerFields, 20: containerFields, // containers, initContainers
		10: nil, 11: nil, 16: nil, 17: nil, // nodeName, hostNetwork, hostname, subdomain
		26: fields{3: nil}, // dnsConfig: options
	},
	3: fields{ // status
		1: nil, 5: nil, 12: nil, 16: nil, // phase, hostIP, podIPs, hostIPs
		2: fields{1: nil, 2: nil, 4: nil, 5: nil},                                      // conditions: type, status, lastTransitionTime, reason
		8: containerStatusFields, 10: containerStatusFields, 13: containerStatusFields, // of containers, init and ephemeral ones
	},
}

var (
	containerFields       = fields{6: fields{3: nil}} // ports: containerPort
	containerStatusFields = fields{2: fields{2: nil}} // state: running
)

func (f fields) apply(out, message []byte) ([]byte, bool) {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, false
		}
		field := message[:size]
		message = message[size:]
		switch inner, keep := f[number]; {
		case !keep:
		case inner == nil || kind != protowire.BytesType:
			out = append(out, field...)
		default:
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

// mapKeys keeps the entries of a map that have these keys, and empties the others.
type mapKeys []string

func (keys mapKeys) apply(out, entry []byte) ([]byte, bool) {
	_, _, tagSize := protowire.ConsumeTag(entry) // Kubernetes writes the key first
	key, _ := protowire.ConsumeBytes(entry[max(tagSize, 0):])
	if slices.ContainsFunc(keys, func(k string) bool { return k == string(key) }) {
		out = append(out, entry...)
	}
	return out, true
}

// podHeader is the start of a Pod on the wire. The rest of its envelope follows.
const podHeader = protobufPrefix + "\x0a\x09\x0a\x02v1\x12\x03Pod"

var podEnvelopeFields = fields{envelopeObject: podFields}

// typicalTrimmedPod is a size in bytes, which saves growing the buffer.
const typicalTrimmedPod = 1024

// trimmer decodes the pods of a watch without their bulk, and anything else as it is.
type trimmer struct{ runtime.Serializer }

func (t trimmer) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if envelope, ok := bytes.CutPrefix(data, []byte(podHeader)); ok {
		if trimmed, ok := podEnvelopeFields.apply(append(make([]byte, 0, typicalTrimmedPod), podHeader...), envelope); ok {
			data = trimmed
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
