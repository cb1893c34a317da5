// older runs a program without features that came after Linux 5.14, each refused
// as that kernel refuses it.
//
//	older all | FEATURE PROGRAM...
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/ioctl.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// A feature is the calls from first to last whose second argument, masked, is value.
static const struct {
	const char *name;
	unsigned first, last, mask, value, error;
} features[] = {
    {"WAIT_KILLABLE_RECV", SYS_seccomp, SYS_seccomp, 1 << 5, 1 << 5, EINVAL},
    {"SYNC_WAKE_UP", SYS_ioctl, SYS_ioctl, ~0u, SECCOMP_IOW(4, __u64), EINVAL},
    {"PIDFD_THREAD", SYS_pidfd_open, SYS_pidfd_open, O_EXCL, O_EXCL, EINVAL},
    {"calls", 448, 1023, 0, 0, ENOSYS}, // fchmodat2, setxattrat and all else after memfd_secret
};

int main(int argc, char **argv) {
	int loaded = 0;
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	for (unsigned i = 0; argc > 2 && i < sizeof features / sizeof *features; i++) {
		if (strcmp(argv[1], "all") != 0 && strcmp(argv[1], features[i].name) != 0)
			continue;
		struct sock_filter code[] = {
		    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		    BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, features[i].first, 0, 5),
		    BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, features[i].last, 4, 0),
		    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		    BPF_STMT(BPF_ALU | BPF_AND | BPF_K, features[i].mask),
		    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, features[i].value, 0, 1),
		    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | features[i].error),
		    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		};
		if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){sizeof code / sizeof *code, code}) < 0) {
			perror("older: seccomp");
			return 99;
		}
		loaded++;
	}
	if (!loaded) {
		fputs("older: name a feature and a program\n", stderr);
		return 99;
	}
	execvp(argv[2], argv + 2);
	perror(argv[2]);
	return 99;
}
