#include "net/url.h"

#include <gtest/gtest.h>

#include "tael/error.h"

namespace tael::net {
namespace {

TEST(Url, HasItsParts) {
  const std::pair<const char*, Url> cases[] = {
      {"localhost:8000/v2?a=b%20c#part", {"http", "localhost", 8000, "/v2?a=b%20c"}},
      {"HTTPS://Risk.Example.COM", {"https", "risk.example.com", 443, ""}},
      {"http://my_collector?a=b", {"http", "my_collector", 80, "/?a=b"}},
      {"[::1]:1/", {"http", "::1", 1, "/"}},
      {"10.0.0.1:65535/crédit", {"http", "10.0.0.1", 65535, "/cr%C3%A9dit"}},
      {"cache/a?next=http://other", {"http", "cache", 80, "/a?next=http://other"}},
      {"rediss://cache/2", {"rediss", "cache", 0, "/2"}},
  };
  for (const auto& [text, url] : cases) EXPECT_EQ(Url::parse(text, "http"), url) << text;
}

TEST(Url, GivesItsAuthorityAsAHostHeaderHasIt) {
  EXPECT_EQ(Url::parse_http("https://[::1]/a").authority(), "[::1]:443");
  EXPECT_EQ(Url::parse_http("a.test:81").authority(), "a.test:81");
}

TEST(Url, IsRefusedUnlessItNamesOneServer) {
  for (const char* text :
       {"", "/path", "http://", ":80", "a:", "a:0", "a:65536", "a:4294967376", "a:x", "user@a",
        "[::1", "a b", "a/b c", "a/b\r\nX: y", "a%0d%0aX", "ftp://a"})
    EXPECT_THROW(Url::parse_http(text), Error) << text;
}

}  // namespace
}  // namespace tael::net
