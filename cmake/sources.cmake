# Where a library that is not installed comes from: Debian's archive, or else its makers'.
# A single hash means that both serve the same file.

hocket_source(asio
  DEBIAN a/asio/asio_1.30.2.orig.tar.bz2
  UPSTREAM https://downloads.sourceforge.net/project/asio/asio/1.30.2%20%28Stable%29/asio-1.30.2.tar.bz2
  SHA256 9f12cef05c0477eace9c68ccabd19f9e3a04b875d4768c323714cbd3a5fa3c2b)
hocket_source(cli11
  DEBIAN c/cli11/cli11_2.4.1+ds.orig.tar.xz
  UPSTREAM https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.1.tar.gz
  SHA256 0b8fbf2398875f15f30a675c7f412123a2aaa38df2863e991de72004fd5f1292
         73b7ec52261ce8fe980a29df6b4ceb66243bb0b779451dbd3d014cfec9fdbb58)
hocket_source(dlpack
  DEBIAN d/dlpack/libdlpack-dev_1.3-1_amd64.deb # It holds only the header, so it suits any processor.
  UPSTREAM https://github.com/dmlc/dlpack/archive/refs/tags/v1.3.tar.gz
  SHA256 beee8fbce45e7188371f3d027e3426556b0e5d1ccc4e26104c6788f51d9810ae
         f3d567f885f6c142183afc91a58873b31d0e0b36faa2e45c232b98c74596404f)
hocket_source(fmt
  DEBIAN f/fmtlib/fmtlib_10.1.1+ds1.orig.tar.gz
  UPSTREAM https://github.com/fmtlib/fmt/archive/refs/tags/10.1.1.tar.gz
  SHA256 7000f214d2628f04174822f8048c573f1608194408d7931121595a03f1c18a17
         78b8c0a72b1c35e4443a7e308df52498252d1cefc2b08c9a97bc9ee6cfe61f8b)
hocket_source(highway
  DEBIAN h/highway/highway_1.2.0.orig.tar.gz
  UPSTREAM https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
  SHA256 7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
hocket_source(json
  DEBIAN n/nlohmann-json3/nlohmann-json3_3.11.3.orig.tar.gz
  UPSTREAM https://github.com/nlohmann/json/archive/refs/tags/v3.11.3.tar.gz
  SHA256 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)

# Only for the wheel: no distribution has a static Gloo for so old a glibc. It has no releases.
hocket_source(gloo
  DEBIAN g/gloo/gloo_0.0~git20231202.5354032.orig.tar.xz
  SHA256 66d6fadb7b07cfcff08f74ae2acfab504e780d6b7536ee74d2011718cda25030)
