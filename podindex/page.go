package podindex

import (
	"bytes"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// protobufPrefix starts each reply in protobuf. An envelope around the object follows.
const protobufPrefix = "k8s\x00"

// Field numbers that all resources share.
const (
	envelopeObject protowire.Number = 2
	listMetadata   protowire.Number = 1
	listItem       protowire.Number = 2
)

var errMalformedPage = errors.New("a page of the list is malformed")

// pageDecoder decodes the pages of a list one object at a time, into memory that it reuses. Decoding a page
// whole makes so much garbage that the collector lets the heap grow far beyond what is kept.
type pageDecoder struct {
	item    object
	keep    fields // of each item; nil keeps all
	trimmed []byte
}

// decode calls visit for each object of a page. The object is valid only during the call.
func (d *pageDecoder) decode(page []byte, visit func(runtime.Object) error) (pageMeta metav1.ListMeta, err error) {
	envelope, isProtobuf := bytes.CutPrefix(page, []byte(protobufPrefix))
	if !isProtobuf {
		return decodeWhole(page, visit)
	}
	err = eachMessage(envelope, envelopeObject, func(list []byte) error {
		if err := eachMessage(list, listMetadata, pageMeta.Unmarshal); err != nil {
			return err
		}
		return eachMessage(list, listItem, func(item []byte) error {
			if err := d.decodeItem(item); err != nil {
				return err
			}
			return visit(d.item)
		})
	})
	if err == nil && pageMeta.ResourceVersion == "" { // a reply that was cut short must not pass for an empty list
		err = errMalformedPage
	}
	return pageMeta, err
}

func (d *pageDecoder) decodeItem(item []byte) error {
	if d.keep != nil {
		var ok bool
		if d.trimmed, ok = d.keep.apply(d.trimmed[:0], item); !ok {
			return errMalformedPage
		}
		item = d.trimmed
	}
	d.item.Reset()
	return d.item.Unmarshal(item)
}

// eachMessage calls visit for each field of message that has this number.
func eachMessage(message []byte, want protowire.Number, visit func([]byte) error) error {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return errMalformedPage
		}
		if number == want && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):size])
			if err := visit(value); err != nil {
				return err
			}
		}
		message = message[size:]
	}
	return nil
}

// decodeWhole is decode for a server that answers in JSON.
func decodeWhole(page []byte, visit func(runtime.Object) error) (metav1.ListMeta, error) {
	list, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), page)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	pageMeta, err := meta.ListAccessor(list)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	return metav1.ListMeta{ResourceVersion: pageMeta.GetResourceVersion(), Continue: pageMeta.GetContinue()}, meta.EachListItem(list, visit)
}
