// Ranks teams held as nested structs and arrays, which are copied whole between layouts (SPIR-V 1.4).
#version 450
layout(local_size_x = 4) in;
layout(set = 0, binding = 0, std140) uniform Params {
  float zero, one, two;
  int izero, ione, ten;
  uint uzero, uone, useed;
} p;
struct Match { uvec2 goals; uint venue; };
struct Team { uint points; Match matches[2]; uint form[2][2]; };
struct League { Team teams[3]; Match best; };
layout(set = 0, binding = 1, std430) buffer Data { League leagues[4]; } data;

Team scored(Team team, inout Match best) {
  team.points = p.uzero;
  for (int i = p.izero; i < 2; i++) {
    Match match = Match(team.matches[i].goals % 5u, team.matches[i].venue & p.uone);
    uint own = match.goals[match.venue], other = match.goals[1u - match.venue];
    team.points += own > other ? 3u : uint(own == other);
    team.form[i] = uint[2](own, team.form[1 - i][match.venue] & 255u);
    team.matches[i] = match;
    if (own + other > best.goals.x + best.goals.y) best = match;
  }
  return team;
}

void main() {
  League league = data.leagues[gl_LocalInvocationID.x];
  league.best = Match(uvec2(0u), p.useed);
  for (int i = 0; i < 3; i++) {
    Team team = scored(league.teams[i], league.best);
    int at = i;
    for (; at > 0 && league.teams[at - 1].points < team.points; at--) league.teams[at] = league.teams[at - 1];
    league.teams[at] = team;
  }
  if (league.teams[0].form == league.teams[p.ione].form) league.best = league.teams[2].matches[1];
  data.leagues[gl_LocalInvocationID.x].teams = league.teams;
  data.leagues[gl_LocalInvocationID.x].best = league.best;
}
