// Merges the running totals of two lists that it reaches through buffer addresses (SPIR-V 1.5).
#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 4) in;
layout(set = 0, binding = 0, std140) uniform Params {
  float zero, one, two;
  int izero, ione, ten;
  uint uzero, uone, useed;
} p;
layout(set = 0, binding = 1, std430) buffer Data { uint v[256]; } data;
layout(buffer_reference, std430, buffer_reference_align = 4) readonly buffer List { uint gaps[32]; };
layout(push_constant) uniform Lists { List left, right; } lists;

uint gap(List list, uint at) { return (list.gaps[gl_LocalInvocationID.x * 8u + at] & 15u) + p.uone; }

void main() {
  uvec2 at = uvec2(p.uzero), totals = uvec2(gap(lists.left, 0u), gap(lists.right, 0u));
  for (uint i = 0u; i < 7u; i++) {
    uint side = uint(totals.y < totals.x);
    List list = side == 0u ? lists.left : lists.right;
    data.v[gl_LocalInvocationID.x * 16u + i] = totals[side] << 1 | side;
    totals[side] += gap(list, ++at[side]);
  }
}
