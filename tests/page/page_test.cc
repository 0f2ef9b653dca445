#include "page/page.h"

#include <cmath>

#include <gtest/gtest.h>

namespace tael::page {
namespace {

TEST(Page, ShowsEveryStringAsText) {
  const std::string hostile = "\"><img src=x>\xFF";
  Page page(hostile);
  page.heading(hostile);
  page.heading(hostile);
  page.heading(hostile);
  page.subheading(hostile);
  page.list({{hostile}});
  page.paragraph(hostile);
  page.figures({{hostile, hostile}});
  page.table({{hostile}, {{{hostile, Tone::Bad, 0.5}}}});
  page.chart(BarChart{hostile, {hostile}, {{hostile, {1}}}});
  page.chart(LineChart{hostile, hostile, {{hostile, {{0, 1}}}}});
  const std::string html = page.html();
  EXPECT_EQ(html.find("<img"), std::string::npos);
  EXPECT_EQ(html.find('\xFF'), std::string::npos);
  EXPECT_NE(html.find(">&#34;&#62;&#60;img src=x&#62;\uFFFD</h2>"), std::string::npos);
  EXPECT_EQ(html.find("<section"), html.rfind("<section"));
}

TEST(Charts, DrawOnlyFiniteNumbers) {
  for (const double odd : {0.0, -3.0, 1e-320, 1e308, double{NAN}, double{INFINITY}}) {
    for (const std::string& html :
         {draw(BarChart{"", {"a", "b"}, {{"", {odd, odd}}}}), draw(BarChart{}), draw(LineChart{}),
          draw(LineChart{"", "", {{"", {{odd, odd}, {1, -odd}}}}})}) {
      EXPECT_EQ(html.find("nan"), std::string::npos) << html;
      EXPECT_EQ(html.find("inf"), std::string::npos) << html;
    }
  }
}

TEST(Markup, ShowsNumbersForPeople) {
  EXPECT_EQ(show_number(-1234567.8), "-1,234,568");
  EXPECT_EQ(show_number(0.012345), "0.0123");
  EXPECT_EQ(show_share(0.1234), "12.3%");
  EXPECT_EQ(show_share(0.00002), "0.002%");
}

}  // namespace
}  // namespace tael::page
