// {{ title }}.
// Add this file to SRCS in test/opt/CMakeLists.txt.

#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "spirv-tools/libspirv.hpp"
#include "spirv-tools/optimizer.hpp"

namespace spvtools {
namespace opt {
namespace {

TEST(OptimizerRegression, Bug_{{ bug }}) {
  const std::string text = R"spirv(
{{ listing }})spirv";

  std::vector<uint32_t> binary;
  ASSERT_TRUE(SpirvTools(SPV_ENV_UNIVERSAL_1_{{ version }}).Assemble(text, &binary));
  SpirvTools tools(SPV_ENV_{{ environment }});
  ValidatorOptions rules;
  rules.SetScalarBlockLayout(true);
  ASSERT_TRUE(tools.Validate(binary.data(), binary.size(), rules));

  Optimizer optimizer(SPV_ENV_{{ environment }});
  ASSERT_TRUE(optimizer.RegisterPassesFromFlags({ {%- for each in passes or () %}"{{ each }}"{{ ", " if not loop.last }}{% endfor -%} }));
  std::vector<uint32_t> optimized;
  ASSERT_TRUE(optimizer.Run(binary.data(), binary.size(), &optimized, rules, false));
  EXPECT_TRUE(tools.Validate(optimized.data(), optimized.size(), rules));
{% if wrong_output %}

  // This output computes something else than the input does.
{% if first_wrong %}
  // {{ first_wrong.line.split()[0] }} should be {{ first_wrong.expected }}, and is {{ first_wrong.actual }}.
{% endif %}
  const std::string wrong = R"spirv({{ wrong_output }})spirv";
  std::string output;
  ASSERT_TRUE(tools.Disassemble(optimized, &output));
  EXPECT_NE(output, wrong);
{% endif %}
}

}  // namespace
}  // namespace opt
}  // namespace spvtools
