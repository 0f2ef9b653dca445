#pragma once

#include <string>
#include <string_view>

namespace tael::page {

// Safe as text, and within a quoted attribute. What is not UTF-8 becomes U+FFFD.
std::string escaped(std::string_view text);

// "12,345", "0.0123", "1.50e-07"; a dash for NaN.
std::string show_number(double number);
// "12.3%"; a dash for NaN.
std::string show_share(double share);

// The style of every page.
std::string_view style_sheet();

}  // namespace tael::page
