fn main() -> std::process::ExitCode {
    eaves::cli::main()
}
