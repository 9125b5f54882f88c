// Checks the calls that a C program makes and a Go program does not.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int failures;

#define CHECK(condition) \
	if (!(condition)) failures++, printf("line %d: %s (%s)\n", __LINE__, #condition, strerror(errno))

static int count(DIR *dir) {
	int n = 0;
	while (readdir(dir)) n++;
	return n;
}

int main(void) {
	char text[16] = {0};
	struct stat st;
	CHECK(mkdir("d", 0700) == 0);
	int dir = open("d", O_RDONLY | O_DIRECTORY);
	int fd = openat(dir, "f", O_RDWR | O_CREAT, 0600);
	CHECK(write(fd, "abc", 3) == 3);
	CHECK(fcntl(fd, F_SETFL, O_APPEND) == 0 && (fcntl(fd, F_GETFL) & O_APPEND));
	CHECK(lseek(fd, 0, SEEK_SET) == 0 && write(fd, "d", 1) == 1);
	CHECK(fcntl(fd, F_SETFL, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0 && write(fd, "A", 1) == 1);
	CHECK(pread(fd, text, sizeof text, 0) == 4 && strcmp(text, "Abcd") == 0);
	CHECK(posix_fallocate(fd, 0, 100) == 0 && fstat(fd, &st) == 0 && st.st_size == 100);
	CHECK(fdatasync(fd) == 0 && fsync(dir) == 0);
	CHECK(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 1000) == 1);
	CHECK(ftruncate(dir, 0) == -1 && read(dir, text, 1) == -1);
	CHECK(openat(dir, "f", O_RDONLY | O_DIRECTORY) == -1 && errno == ENOTDIR);
	CHECK(open("d/f/", O_RDONLY) == -1 && errno == ENOTDIR);

	struct timespec early[2] = {{10, 1}, {20, 2}}, late[2] = {{30, 3}, {40, 4}};
	CHECK(futimens(fd, early) == 0 && fstat(fd, &st) == 0 && st.st_atim.tv_nsec == 1 && st.st_mtim.tv_sec == 20);
	CHECK(symlinkat("f", dir, "link") == 0 && utimensat(dir, "link", late, AT_SYMLINK_NOFOLLOW) == 0);
	CHECK(lstat("d/link", &st) == 0 && S_ISLNK(st.st_mode) && st.st_mtim.tv_sec == 40);
	CHECK(stat("d/link", &st) == 0 && S_ISREG(st.st_mode) && st.st_mtim.tv_sec == 20);
	CHECK(utimensat(AT_FDCWD, "d", late, AT_SYMLINK_NOFOLLOW) == 0 && fstat(dir, &st) == 0 && st.st_mtim.tv_sec == 40);
	CHECK(linkat(dir, "f", AT_FDCWD, "hard", 0) == 0 && fstat(fd, &st) == 0 && st.st_nlink == 2);

	DIR *listing = opendir("d");
	CHECK(count(listing) == 4);
	CHECK(unlinkat(dir, "link", 0) == 0);
	rewinddir(listing);
	CHECK(count(listing) == 3);
	CHECK(count(opendir("/")) == 4);
	CHECK(close(fd) == 0 && close(fd) == -1 && errno == EBADF);
	return failures;
}
