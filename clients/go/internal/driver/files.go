package main

import (
	"context"
	"errors"
	"io"
	"os"
	"testing/iotest"

	"blockhost"
)

func putFile(ctx context.Context, client *blockhost.Client, r request) (blockhost.FileInfo, error) {
	options := blockhost.FileOptions{Name: r.Name, MediaType: r.MediaType}
	if !r.AsStream {
		return client.PutPath(ctx, r.Path, options)
	}
	file := must(os.Open(r.Path))
	defer file.Close()
	end := io.EOF
	if r.ThenFail {
		end = errors.New("the source broke")
	}
	return client.PutFile(ctx, io.MultiReader(file, iotest.ErrReader(end)), options)
}

func getFile(ctx context.Context, client *blockhost.Client, r request) (blockhost.FileInfo, error) {
	if !r.AsStream {
		return client.GetFile(ctx, r.Ref, r.Path)
	}
	download, err := client.StreamFile(ctx, r.Ref)
	if err != nil {
		return blockhost.FileInfo{}, err
	}
	defer download.Close()
	file := must(os.Create(r.Path))
	defer file.Close()
	_, err = file.ReadFrom(struct{ io.Reader }{download}) // GetFile uses WriteTo, so this uses Read.
	return download.Info, err
}

func describeFile(file blockhost.FileInfo, err error) (object, error) {
	return object{
		"ref": file.Ref, "name": file.Name, "media_type": file.MediaType, "size": file.Size, "sha256": file.SHA256,
	}, err
}
