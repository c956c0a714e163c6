/// <reference lib="esnext.disposable" preserve="true" />
import * as wire from "./gen/blockhost/v1/blockhost_pb.js";
import type { AnyOutput, BatchOptions, BatchResult, CallOptions, Catalog, ClientOptions, ListBlocksOptions, ListCredentialsOptions, Output, RunOptions, RunResult, RunStream } from "./types.js";
export declare class Client {
    #private;
    constructor(address?: string, options?: ClientOptions);
    listBlocks(options?: ListBlocksOptions): Promise<Catalog>;
    getBlock(block: string, options?: CallOptions): Promise<wire.Block>;
    listCredentials(options?: ListCredentialsOptions): Promise<wire.CredentialInfo[]>;
    run<O extends AnyOutput = Output>(block: string, input?: object, options?: RunOptions): Promise<RunResult<O>>;
    stream<O extends AnyOutput = Output>(block: string, input?: object, options?: RunOptions): RunStream<O>;
    batch<O extends AnyOutput = Output>(block: string, inputs: Iterable<object>, options?: BatchOptions): AsyncIterable<BatchResult<O>>;
    close(): void;
    [Symbol.dispose](): void;
}
