fn main() -> std::process::ExitCode {
    maho::cli::main()
}
