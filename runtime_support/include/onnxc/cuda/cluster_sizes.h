#pragma once

// How a ClusterTeam of team.cuh holds a row, which the code generator must know too.
namespace onnxc::cuda {

inline constexpr int kMaxClusterBlocks = 16;
// Two such blocks fill a multiprocessor's registers, so that one loads while the other stores.
inline constexpr int kClusterBlockThreads = 512;
inline constexpr int kClusterBlockItems = 32 * kClusterBlockThreads;
inline constexpr int kMaxClusterItems = kMaxClusterBlocks * kClusterBlockItems;

}  // namespace onnxc::cuda
