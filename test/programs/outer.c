// outer runs a program as some runtimes do.
//
//	outer listen PROGRAM...         under a notify listener that continues every openat
//	outer interruptible PROGRAM...  without WAIT_KILLABLE_RECV, as before Linux 5.19
//	outer NR,NR... PROGRAM...       with those system calls refused
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// filter takes action on call nr, where its second argument has all of bits set.
static int filter(int nr, unsigned bits, unsigned action, unsigned flags) {
	struct sock_filter code[] = {
	    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
	    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, nr, 0, 4),
	    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
	    BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
	    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1),
	    BPF_STMT(BPF_RET | BPF_K, action),
	    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	int result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){sizeof code / sizeof *code, code});
	if (result < 0) {
		perror("outer: seccomp");
		exit(99);
	}
	return result;
}

// serve is a process of its own that is no child of the program's, and ends with it.
static void serve(int listener) {
	int program = syscall(SYS_pidfd_open, getpid(), 0);
	if (fork() != 0)
		return;
	setsid();
	for (int fd = 0; fd < listener; fd++)
		close(fd);
	if (fork() != 0)
		_exit(0);
	pid_t server = fork();
	while (server == 0) {
		struct seccomp_notif call = {0};
		if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
			ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
	}
	poll(&(struct pollfd){program, POLLIN}, 1, -1);
	kill(server, SIGKILL);
	_exit(0);
}

int main(int argc, char **argv) {
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	if (strcmp(argv[1], "listen") == 0) {
		serve(filter(SYS_openat, 0, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER));
		wait(NULL);
	} else if (strcmp(argv[1], "interruptible") == 0) {
		const unsigned wait_killable_recv = 1 << 5; // older headers lack it
		filter(SYS_seccomp, wait_killable_recv, SECCOMP_RET_ERRNO | EINVAL, 0);
	} else {
		for (char *nr = strtok(argv[1], ","); nr; nr = strtok(NULL, ","))
			filter(atoi(nr), 0, SECCOMP_RET_ERRNO | EPERM, 0);
	}
	execvp(argv[2], argv + 2);
	perror(argv[2]);
	return 99;
}
