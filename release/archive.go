package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
)

// An entry is a regular file in an archive.
type entry struct {
	name    string
	mode    int64
	content []byte
}

// archive returns a gzipped tar file that depends only on the entries and the build's date.
func (b build) archive(entries ...entry) ([]byte, error) {
	var buf bytes.Buffer
	compressed := gzip.NewWriter(&buf)
	w := tar.NewWriter(compressed)
	for _, e := range entries {
		if err := w.WriteHeader(&tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.content)), ModTime: b.created}); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), compressed.Close())
	return buf.Bytes(), err
}
