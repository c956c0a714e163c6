package blockhost

import (
	"context"

	"blockhost/blockhostv1"
)

// A BlockFilter narrows [Client.ListBlocks]. The zero value keeps every block.
type BlockFilter struct {
	Category string // Such as "TEXT".
	Query    string // Words that the name or the description must contain.
	PageSize int    // Blocks to fetch with each call; 0 means as many as fit.
}

// A Catalog holds a host's blocks in order of name, and what it could not load.
type Catalog struct {
	Blocks       []*Block
	LoadFailures []*LoadFailure
}

// ListBlocks lists the blocks, fetching every page.
func (c *Client) ListBlocks(ctx context.Context, filter BlockFilter) (Catalog, error) {
	request := &blockhostv1.ListBlocksRequest{
		Category: filter.Category, Query: filter.Query, PageSize: clamp(filter.PageSize),
	}
	var catalog Catalog
	for {
		page, err := unary(ctx, c, request, c.stub.ListBlocks)
		if err != nil {
			return Catalog{}, err
		}
		catalog.Blocks = append(catalog.Blocks, page.GetBlocks()...)
		catalog.LoadFailures = append(catalog.LoadFailures, page.GetLoadFailures()...)
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return catalog, nil
		}
	}
}

// GetBlock describes the block with this id or name.
func (c *Client) GetBlock(ctx context.Context, block string) (*Block, error) {
	response, err := unary(ctx, c, &blockhostv1.GetBlockRequest{Block: block}, c.stub.GetBlock)
	return response.GetBlock(), err
}
