/// <reference lib="esnext.disposable" preserve="true" />
export interface HostOptions {
    command?: readonly string[] | undefined;
    env?: Readonly<Record<string, string | undefined>> | undefined;
    cwd?: string | undefined;
    timeoutMs?: number | undefined;
    onLog?: ((line: string) => void) | undefined;
}
export interface Host extends AsyncDisposable {
    readonly address: string;
    readonly addresses: readonly string[];
    readonly admin: string | undefined;
    readonly pid: number;
    stop(timeoutMs?: number): Promise<void>;
}
export declare function startHost(args?: readonly string[], options?: HostOptions): Promise<Host>;
