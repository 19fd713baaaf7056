#version 450
layout(local_size_x = 2) in;
layout(binding = 0) buffer Data { int words[]; };
layout(binding = 1) uniform Known { int key; };
void main() {
  int word = words[gl_LocalInvocationIndex];
  int copy = word;
  words[gl_LocalInvocationIndex] = copy ^ key;
}
