#!/bin/sh
# Makes a CA and one wildcard certificate in tls/, where kustomization.yaml looks for them.
set -eu

san='*.etcd.etcd-example.svc.cluster.local'

cd "$(dirname "$0")"
if [ -e tls ]; then
	echo "$PWD/tls exists, and a running cluster may trust its CA; remove it to start again" >&2
	exit 1
fi
umask 077
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat >"$work/openssl.cnf" <<CONFIG
[req]
distinguished_name = req
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
[member]
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth, clientAuth
subjectAltName = DNS:$san
CONFIG

(
	cd "$work"
	mkdir tls
	openssl ecparam -name prime256v1 -genkey -noout -out tls/ca.key
	openssl ecparam -name prime256v1 -genkey -noout -out tls/tls.key
	openssl req -config openssl.cnf -new -x509 -extensions authority -sha256 -days 365 \
		-subj '/CN=etcd example CA' -key tls/ca.key -out tls/ca.crt
	openssl req -config openssl.cnf -new -subj /CN=etcd -key tls/tls.key -out member.csr
	openssl x509 -req -extfile openssl.cnf -extensions member -sha256 -days 365 -set_serial 1 \
		-in member.csr -CA tls/ca.crt -CAkey tls/ca.key -out tls/tls.crt
)
mv "$work/tls" tls
echo "Wrote a certificate for $san to $PWD/tls"
