// A stand-in for the NCCL functions that medspan calls. It works on host memory, through MPI.
//
// It keeps NCCL's rules for buffers, and copies the habits that have consequences: closing waits for
// the other ranks, a kind of message takes memory at its first use, and a broken exchange never ends.

#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <set>
#include <string>
#include <vector>

#include "stand_ins.h"

namespace {
// The values of nccl.h.
enum Result { success = 0, cuda_error = 1, system_error = 2, invalid_argument = 4, remote_error = 6 };
enum { uint8 = 1, float32 = 7, sum = 0 };

struct Id {
  int leader;
  char rest[124];
};

struct Communicator {
  MPI_Comm ranks, closing;
  int rank, size;
  std::atomic<Result> state;
  std::set<std::pair<std::string, int>> connected;
};

const char* last_error = "";

Result fail(Result result, const char* cause) {
  last_error = cause;
  return result;
}

Result begin(Communicator* communicator, const char* collective, size_t bytes) {
  // Sizes within a factor of four stand for those that share an algorithm.
  bool is_new = communicator->connected.emplace(collective, std::ilogb(std::max<size_t>(bytes, 64)) / 2).second;
  if (is_new && backward_passes > 0 && has_fault("late-allocation")) return fail(cuda_error, "Cuda failure 2 'out of memory'");
  if (backward_passes > 8 && has_fault("network")) {
    communicator->state = fail(remote_error, "NET/IB: Got completion with error 12");
    while (true) pause();
  }
  return success;
}
}  // namespace

extern "C" {

// medspan looks for this name.
bool medspan_stand_ins = true;

const char* ncclGetErrorString(Result result) { return result == remote_error ? "remote error" : "unhandled error"; }

const char* ncclGetLastError(Communicator*) { return last_error; }

Result ncclCommGetAsyncError(Communicator* communicator, Result* state) {
  *state = communicator->state;
  return success;
}

Result ncclGetUniqueId(Id* id) {
  MPI_Comm_rank(MPI_COMM_WORLD, &id->leader);
  return success;
}

Result ncclCommInitRank(Communicator** out, int size, Id id, int rank) {
  if (has_fault("join")) return fail(system_error, "socketStartConnect: No route to host");
  // The leader learns each member's rank in the world, and tells the others.
  const int tag = 1000;
  std::vector<int> members(size, id.leader);
  if (rank == 0) {
    for (int heard = 1, member; heard < size; ++heard) {
      MPI_Status status;
      MPI_Recv(&member, 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
      members.at(member) = status.MPI_SOURCE;
    }
    for (int to = 1; to < size; ++to) MPI_Send(members.data(), size, MPI_INT, members[to], tag + 1, MPI_COMM_WORLD);
  } else {
    MPI_Send(&rank, 1, MPI_INT, id.leader, tag, MPI_COMM_WORLD);
    MPI_Recv(members.data(), size, MPI_INT, id.leader, tag + 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Group world, group;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, size, members.data(), &group);
  *out = new Communicator{{}, {}, rank, size, success, {}};
  MPI_Comm_create_group(MPI_COMM_WORLD, group, tag + 2, &(*out)->ranks);
  MPI_Comm_dup((*out)->ranks, &(*out)->closing);
  std::fputs("stand-in: joined\n", stderr);
  return success;
}

Result ncclAllReduce(const void* send, void* receive, size_t count, int type, int operation, Communicator* with, void*) {
  if (send != receive || type != float32 || operation != sum) return fail(invalid_argument, "not a sum in place");
  if (Result result = begin(with, "all-reduce", 4 * count)) return result;
  MPI_Allreduce(MPI_IN_PLACE, receive, count, MPI_FLOAT, MPI_SUM, with->ranks);
  return success;
}

Result ncclReduceScatter(float* send, float* receive, size_t count, int type, int operation, Communicator* with, void*) {
  if (receive != send + with->rank * count || type != float32 || operation != sum) {
    return fail(invalid_argument, "not a sum in place");
  }
  if (Result result = begin(with, "reduce-scatter", 4 * count)) return result;
  std::vector<float> own(count);
  MPI_Reduce_scatter_block(send, own.data(), count, MPI_FLOAT, MPI_SUM, with->ranks);
  // Nothing may use the other ranks' slices, which hold no sums. Zeros may be gaps between parameters.
  std::replace_if(send, send + count * with->size, [](float value) { return value != 0; }, NAN);
  std::copy(own.begin(), own.end(), receive);
  return success;
}

Result ncclAllGather(const char* send, char* receive, size_t count, int type, Communicator* with, void*) {
  if (send != receive + with->rank * count || type != uint8) return fail(invalid_argument, "not bytes in place");
  if (Result result = begin(with, "all-gather", count)) return result;
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, receive, count, MPI_BYTE, with->ranks);
  return success;
}

Result ncclCommDestroy(Communicator* communicator) {
  MPI_Barrier(communicator->closing);
  delete communicator;
  std::fputs("stand-in: closed\n", stderr);
  return success;
}

Result ncclCommAbort(Communicator* communicator) { return ncclCommDestroy(communicator); }

}  // extern "C"
