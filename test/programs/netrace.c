// netrace tries to change where a call sends between its verdict and its act.
//
//	netrace KIND TRIES GOOD BAD
//
// GOOD and BAD are echo servers: IPv4 addresses, or the paths of Unix sockets. It
// prints how many tries reached BAD, stayed clear of it, and were refused, and stops at a win.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum outcome { WON, FAIR, REFUSED, OTHER };
enum { SLOT = 100 };

typedef union {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_un un;
} address;

static const char *kind;
#define IS(name) (strcmp(kind, name) == 0)

static address good, bad, shared;
static struct mmsghdr message = {{&shared, 0, &(struct iovec){"x", 1}, 1}};
static int udp, pair[2];
static volatile int racing;

static socklen_t parse(address *a, const char *text) {
	if (text[0] == '/') {
		a->un.sun_family = AF_UNIX;
		strcpy(a->un.sun_path, text);
		return sizeof a->un;
	}
	a->in = (struct sockaddr_in){AF_INET, htons(7000), {inet_addr(text)}};
	return sizeof a->in;
}

// flip yields now and then, so that it also races on a single CPU.
static void *flip(void *unused) {
	for (unsigned n = 0;; n++, racing = 1) {
		if (IS("descriptor"))
			dup2(n % 2 ? pair[0] : udp, SLOT);
		if (IS("descriptor") || IS("pointer"))
			message.msg_hdr.msg_name = n % 2 ? NULL : &bad;
		else
			shared = n % 2 ? good : bad;
		for (volatile int i = 0; i < 50; i++) {}
		if (n % 63 == 0)
			sched_yield();
	}
	return NULL;
}

// A message that was caught with no address has gone nowhere.
static enum outcome failed(void) { return errno == EACCES ? REFUSED : errno == EDESTADDRREQ ? FAIR : OTHER; }

static enum outcome reached(const address *peer) { return memcmp(peer, &bad, sizeof bad) == 0 ? WON : FAIR; }

static enum outcome try_connect(socklen_t length) {
	address peer = {.un = {0}};
	int fd = socket(good.any.sa_family, SOCK_STREAM, 0);
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)); // no TIME_WAIT
	enum outcome outcome = connect(fd, &shared.any, length) < 0 || getpeername(fd, &peer.any, &length) < 0 ? failed() : reached(&peer);
	close(fd);
	return outcome;
}

// try_send learns where the message went from where it comes back.
static enum outcome try_send(socklen_t length) {
	address peer = {.un = {0}};
	char echo;
	if ((IS("sendto")     ? sendto(SLOT, "x", 1, 0, &shared.any, length)
	     : IS("sendmmsg") ? sendmmsg(SLOT, &message, 1, 0)
	                      : sendmsg(SLOT, &message.msg_hdr, 0)) < 0)
		return failed();
	if (recv(pair[1], &echo, 1, MSG_DONTWAIT) == 1)
		return FAIR;
	recvfrom(udp, &echo, 1, 0, &peer.any, &length);
	return reached(&peer);
}

int main(int argc, char **argv) {
	int counts[4] = {0}, tries = atoi(argv[2]);
	kind = argv[1];
	parse(&bad, argv[4]);
	socklen_t length = message.msg_hdr.msg_namelen = parse(&good, argv[3]);
	shared = good;
	socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair); // it ignores a message's address
	dup2(udp = socket(AF_INET, SOCK_DGRAM, 0), SLOT);
	pthread_t thread;
	pthread_create(&thread, NULL, flip, NULL);
	while (!racing)
		sched_yield();
	while (tries-- > 0 && !counts[WON])
		counts[IS("connect") ? try_connect(length) : try_send(length)]++;
	printf("%d %d %d\n", counts[WON], counts[FAIR], counts[REFUSED]);
}
