/* Usage: random_io read|write FILE COUNT
 * Moves COUNT blocks of 4 KiB at seeded random offsets, and prints a sum of what it moved. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    int writing = argv[1][0] == 'w';
    int file = open(argv[2], writing ? O_WRONLY : O_RDONLY);
    unsigned char block[4096] = {1};
    off_t blocks = lseek(file, 0, SEEK_END) / (off_t)sizeof block;
    unsigned long sum = 0;
    for (long left = atol(argv[3]); left > 0; left--) {
        off_t at = blocks > 0 ? random() % blocks * sizeof block : 0;
        ssize_t moved = writing ? pwrite(file, block, sizeof block, at)
                                : pread(file, block, sizeof block, at);
        if (moved != sizeof block) {
            perror(argv[2]);
            return 1;
        }
        sum += block[0];
    }
    printf("%lu\n", sum);
}
