/* Each rank adds its number, counted from 1, and rank 0 prints the sum. An argument makes the last rank misbehave. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns only in the last rank, once files beside the program show that the others are past MPI_Init. They wait
   outside MPI, where they cannot notice its loss, and fail, before the launcher does. */
static void outlast_the_others(const char *program, const char *mode, int rank, int size) {
    char file[4096];
    int pending;

    for (int other = 0; other < size - 1; other++) {
        snprintf(file, sizeof file, "%s.%s.%d", program, mode, other);
        if (rank == other) creat(file, 0600);
        while (rank == size - 1 && access(file, F_OK)) {
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &pending, MPI_STATUS_IGNORE);
            usleep(10000);
        }
    }
    while (rank != size - 1) pause();
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    int rank, size, sum, neighbours, last_program, known, *program;
    MPI_Comm node;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!strcmp(mode, "abort") || !strcmp(mode, "vanish")) {
        outlast_the_others(argv[0], mode, rank, size);
        if (!strcmp(mode, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
        _exit(0);
    }
    if (!strcmp(mode, "slow")) sleep(2);

    int share = rank + 1;
    MPI_Allreduce(&share, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &known);
    int own_program = known ? *program : -1;
    MPI_Allreduce(&own_program, &last_program, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_free(&node);
    if (rank == 0) printf("ranks %d sum %d per-node %d programs %d\n", size, sum, neighbours, last_program + 1);
    return MPI_Finalize();
}
