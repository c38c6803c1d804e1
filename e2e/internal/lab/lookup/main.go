// Command lookup prints the names of an address as Go's resolver finds them, or NXDOMAIN.
// ../testdata/lookup.c does the same with a C library.
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
)

func main() {
	names, err := net.LookupAddr(os.Args[1])
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound {
		fmt.Println("NXDOMAIN")
		return
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Join(names, " "))
}
