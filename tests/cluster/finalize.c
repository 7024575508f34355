// Preloaded into medspan, this adds a dot to the file `finalized` for each rank that ends MPI.

#include <stdio.h>

int PMPI_Finalize(void) __attribute__((weak));

int MPI_Finalize(void) {
  FILE *file = fopen("finalized", "a");
  fputc('.', file);
  fclose(file);
  return PMPI_Finalize();
}
