class ProductsController < ApplicationController
  PER_PAGE = 24

  def index
    products = Product.published.order(:name)
    if params[:brand].present?
      products = products.where("lower(brand) = '#{params[:brand].downcase}'")
    end
    @products = products.page(params[:page]).per(PER_PAGE)
  end

  def show
    @product = Product.published.find_by!(slug: params[:slug])
  end
end
