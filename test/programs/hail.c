// hail sends ignored and handled signals at a wait that the kernel never
// restarts. Only the handled ones may end it, and each of them must.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

static void nothing(int sig) {}

// The ignored signal is blocked here, so it arrives just as the handler returns.
static void raise_ignored(int sig) { raise(SIGURG); }

static int asleep(pid_t pid) {
	char text[512] = "";
	sprintf(text, "/proc/%d/stat", pid);
	int fd = open(text, O_RDONLY);
	read(fd, text, sizeof text - 1);
	close(fd);
	return strstr(text, ") S ") != NULL;
}

// try waits while a child sends the signals and, some seconds later, an event.
// It prints how the wait ended.
static void try(const char *what, int first, int second, double later) {
	int poller = epoll_create1(0), ends[2];
	pipe(ends);
	epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN});
	pid_t waiter = getpid();
	pid_t child = fork();
	if (child == 0) {
		while (!asleep(waiter))
			usleep(1000);
		kill(waiter, first);
		usleep(100000);
		kill(waiter, second);
		usleep(later * 1e6);
		_exit(write(ends[1], "", 1));
	}
	int n = epoll_wait(poller, &(struct epoll_event){0}, 1, -1);
	printf("%s: %s\n", what, n == 1 ? "ready" : strerrorname_np(errno));
	kill(child, SIGKILL);
	wait(NULL);
}

// together has both signals pending as the wait begins, the ignored one first.
static void together(void) {
	sigset_t both, none;
	sigemptyset(&none), sigemptyset(&both), sigaddset(&both, SIGURG), sigaddset(&both, SIGWINCH);
	sigprocmask(SIG_BLOCK, &both, NULL);
	raise(SIGURG), raise(SIGWINCH);
	int n = epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, 2000, &none);
	printf("together: %s\n", n == 0 ? "timed out" : strerrorname_np(errno));
}

int main(void) {
	struct sigaction masked = {.sa_handler = raise_ignored};
	sigfillset(&masked.sa_mask);
	sigaction(SIGUSR1, &masked, NULL);
	signal(SIGWINCH, nothing);

	try("ignored twice", SIGURG, SIGURG, 0.2);
	try("handled", SIGWINCH, 0, 20);
	try("ignored, then handled", SIGURG, SIGWINCH, 20);
	try("ignored as a handler returns", SIGUSR1, 0, 20);
	try("ignored after all that", SIGURG, 0, 0.2);
	together();
}
