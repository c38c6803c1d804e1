// Prints the name of an IPv4 address as the C library finds it, with a final dot, or NXDOMAIN.
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

int main(int argc, char **argv) {
	struct sockaddr_in addr = {.sin_family = AF_INET};
	if (argc != 2 || inet_pton(AF_INET, argv[1], &addr.sin_addr) != 1) {
		fputs("usage: lookup IPV4-ADDRESS\n", stderr);
		return 2;
	}
	char name[256];
	int err = getnameinfo((struct sockaddr *)&addr, sizeof addr, name, sizeof name, NULL, 0, NI_NAMEREQD);
	if (err == EAI_NONAME) { // musl says this of a failure too
		puts("NXDOMAIN");
		return 0;
	}
	if (err != 0) {
		fprintf(stderr, "%s\n", gai_strerror(err));
		return 1;
	}
	printf("%s.\n", name);
	return 0;
}
