// Totals a workgroup's numbers by subgroups, in ways that give one result for every subgroup size.
#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
layout(local_size_x = 16) in;
layout(set = 0, binding = 0, std140) uniform Params {
  float zero, one, two;
  int izero, ione, ten;
  uint uzero, uone, useed;
} p;
layout(set = 0, binding = 1, std430) buffer Data { uint v[256]; } data;

void main() {
  uint own = gl_LocalInvocationID.x;
  uint x = data.v[own] % 1000u;
  for (uint round = p.uzero; round < 3u; round++) {
    bool odd = (x & p.uone) != 0u;
    uint sum = subgroupAdd(x), most = subgroupMax(x), parity = subgroupXor(x);
    uint odd_count = subgroupBallotBitCount(subgroupBallot(odd));
    uint leads = uint(subgroupElect());
    atomicAdd(data.v[32u + round], leads * sum);
    atomicAdd(data.v[36u + round], leads * odd_count);
    atomicXor(data.v[40u + round], leads * parity);
    atomicMax(data.v[44u + round], ~0u - 4000u + most);
    atomicOr(data.v[48u + round], uint(subgroupAny(x > 900u)) << round);
    uint step = subgroupInclusiveAdd(x) - subgroupExclusiveAdd(x);
    x = (subgroupShuffle(step, gl_SubgroupInvocationID) * 7u + subgroupBroadcastFirst(p.useed + round)) % 1000u;
  }
  data.v[16u + own] = x;
}
