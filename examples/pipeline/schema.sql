CREATE TABLE pages (
    document text    NOT NULL,
    number   integer NOT NULL,
    text     text    NOT NULL,
    vector   real[]  NOT NULL,
    PRIMARY KEY (document, number)
);
