fn main() -> std::process::ExitCode {
    helm_drift::main()
}
