/* An all-reduce that prints as nccl-tests does. A node with /tmp/slow, /tmp/wrong or /tmp/crash has that fault. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int has(const char *fault) { return access(fault, F_OK) == 0; }

int main(int argc, char **argv) {
    int rank, ranks, one = 1 + has("/tmp/wrong"), sum;
    /* Each rank says how long it took, since a clock would measure the machine that runs the tests. */
    double own = has("/tmp/slow") ? 2.5 : 1.0, slowest;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (has("/tmp/crash")) abort();
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(&own, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("#  size  count  type  redop  root  time  algbw  busbw  #wrong\n");
        printf("  1048576  262144  int  sum  -1  %.1f  1.00  %.2f  %d\n", slowest, 50 / slowest, sum - ranks);
    }
    return MPI_Finalize();
}
