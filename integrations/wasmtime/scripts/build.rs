fn main() {
    println!("cargo:rerun-if-changed=../sdk/examples/bare/platform.c");
    #[cfg(feature = "bare")]
    cc::Build::new()
        .file("../sdk/examples/bare/platform.c")
        .include("../sdk/include")
        .extra_warnings(false)
        .compile("platform");
}
