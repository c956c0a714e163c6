export type JsonValue = null | boolean | number | bigint | string | JsonValue[] | {
    [key: string]: JsonValue;
};
export declare class RawJson {
    readonly text: string;
    constructor(text: string);
}
export declare function parseJson(text: string): JsonValue;
export declare function stringifyJson(value: unknown): string;
