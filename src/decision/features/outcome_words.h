#pragma once

#include <string_view>

// A folder names its own outcomes. These are the usual words, by which Tael knows what one means.

namespace tael::decision {

// Whether it asks a person to decide, as "review", "manual_review" and "refer" do.
bool is_referral(std::string_view outcome);

// Whether it turns the request down, as "decline", "rejected", "deny" and "block" do.
bool turns_down(std::string_view outcome);

}  // namespace tael::decision
